"""Latents as a model's input: frames of floats like a mel's, but with no scale, padding or recipe."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from vocoder.common.arrays import Array, Floats, as_array, is_float, to_float32
from vocoder.errors import VocoderError
from vocoder.graph.node import Features
from vocoder.inputs.kind import Batch, Clip, Feed, InputOptions
from vocoder.inputs.levels import noise_keys
from vocoder.inputs.mels import Mels, Source
from vocoder.mel.recipe import MelRecipe


@dataclass
class Latents(Mels):
    known_recipe: MelRecipe | None = None
    why_unknown: str = "This model takes latents, not a mel, so its input cannot be made from audio."
    vectors: Mapping[str, int] = field(default_factory=dict)
    noisy: bool = False  # the graph also takes `noise keys`
    multiple: int = 1  # of frames, in any clip

    @property
    def vector_sizes(self) -> Mapping[str, int]:
        return self.vectors

    @property
    def takes_seed(self) -> bool:
        return self.noisy

    def feed(self, options: InputOptions) -> Feed:
        [vectors] = self._vectors(options, (), "latents")
        return _LatentFeed(self, super().feed(_as_given(options)), vectors, options.seed)

    def listen(self, pipe: BinaryIO, options: InputOptions, most_frames: int) -> Iterator[Features]:
        if self.vectors or self.noisy:
            raise VocoderError("stdin: this model needs more than its latents. Give a file.")
        return super().listen(pipe, _as_given(options), most_frames)

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Floats:
        shape = (self.bands, self.usable_frames(frames))
        return np.tile(np.random.default_rng(0).standard_normal(shape, np.float32), (*batch, 1, 1))

    def usable_frames(self, frames: int) -> int:
        return frames + -frames % self.multiple

    def probe_clips(self, frames: int) -> list[Features]:
        return [self.example_features(frames)]

    def describe(self) -> str:
        return ", and ".join([f"{self.bands} latent channels", *(f"a {name}" for name in self.vectors)])

    def facts(self) -> dict[str, dict[str, object] | None]:
        return {"latents": {"channels": self.bands, **self.vectors}}

    def check_length(self, frames: int) -> None:
        if frames % self.multiple:
            raise VocoderError(f"This model takes a multiple of {self.multiple} frames, not {frames}.")

    def with_noise(self, features: Features, first_frame: int, seed: int) -> Features:
        if not self.noisy:
            return features
        return {**features, "noise keys": noise_keys(seed, first_frame, features["mel"].shape[1])}

    def _batch(
        self, mel: Source, options: InputOptions, lengths: object, name: str, ours: bool = False
    ) -> Batch:
        def blocks(clip: Clip, vectors: Features, size: int) -> Iterator[Features]:
            for index, block in enumerate(clip.blocks(size)):
                yield self.with_noise({**block, **vectors}, index * size, options.seed)

        batch = super()._batch(mel, _as_given(options), lengths, name)
        for index, vectors in enumerate(self._vectors(options, batch.shape, name)):
            self.check_length((clip := batch.clips[index]).frames)
            batch.clips[index] = Clip(clip.name, clip.frames, partial(blocks, clip, vectors))
        return batch

    def _vectors(self, options: InputOptions, shape: tuple[int, ...], name: str) -> list[dict[str, Array]]:
        """For each item of the batch axes `shape`. One vector may serve them all."""
        items: list[dict[str, Array]] = [{} for _ in np.ndindex(shape)] if shape else [{}]
        for key, size in self.vectors.items():
            if key not in (given := options.inputs or {}):
                raise VocoderError(
                    f"{name}: the model also needs `{key}`, a vector of {size} floats. Save it under that "
                    f'name in the same file, or in Python pass inputs={{"{key}": vector}}.'
                )
            values = as_array(given[key], key)
            fits = size in values.shape[-2:] and is_float(values.dtype)
            if not fits or values.size not in (size, size * len(items)) or values.shape[-1] not in (1, size):
                raise VocoderError(
                    f"{name}: `{key}` is {values.dtype} {list(values.shape)}, but must be {size} floats, "
                    "for all clips or for each."
                )
            columns = to_float32(values).reshape(-1, size, 1)
            for index, item in enumerate(items):
                item[key] = columns[index % len(columns)].copy()
        return items


def _as_given(options: InputOptions) -> InputOptions:
    if options.mel_scale not in ("auto", "as-is"):
        raise VocoderError("This model takes latents, which have no mel scale. Drop --mel-scale.")
    return options if options.mel_scale == "as-is" else replace(options, mel_scale="as-is")


@dataclass
class _LatentFeed:
    latents: Latents
    frames: Feed
    vectors: Features
    seed: int

    def accept(self, push: Any, first_frame: int) -> Features:
        features = {**self.frames.accept(push, first_frame), **self.vectors}
        return self.latents.with_noise(features, first_frame, self.seed)

    def check_end(self, frames: int) -> None:
        self.latents.check_length(frames)
