"""Frames that come with more: vectors such as a speaker, signals such as a pitch curve, and noise."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO

from vocoder.common.arrays import Array, as_array, is_float, to_float32
from vocoder.errors import VocoderError
from vocoder.graph.node import Features
from vocoder.inputs.kind import Batch, Clip, Feed, InputOptions, Signal, require_finite
from vocoder.inputs.levels import noise_keys
from vocoder.inputs.mels import Mels, Source


@dataclass
class Conditioned(Mels):
    vectors: Mapping[str, int] = field(default_factory=dict)
    signals: Mapping[str, Signal] = field(default_factory=dict, repr=False, compare=False)
    noisy: bool = False  # the features also hold `noise keys`
    multiple: int = 1  # of frames, in any clip

    @property
    def vector_sizes(self) -> Mapping[str, int]:
        return self.vectors

    @property
    def further_inputs(self) -> list[str]:
        return [*self.vectors, *self.signals]

    @property
    def takes_seed(self) -> bool:
        return self.noisy

    def reading(self, options: InputOptions) -> InputOptions:
        """How the frames themselves are read."""
        return options

    def feed(self, options: InputOptions) -> Feed:
        if given := self.signals.keys() & (options.inputs or {}).keys():
            raise VocoderError(f"A stream makes its own `{min(given)}`. To give one, call decode.")
        [vectors] = self._further(options, (), 0, "mel")
        return _ConditionedFeed(self, super().feed(self.reading(options)), vectors, options.seed)

    def listen(self, pipe: BinaryIO, options: InputOptions, most_frames: int) -> Iterator[Features]:
        if self.vectors:
            raise VocoderError("stdin: this model needs more than its latents. Give a file.")
        frames = 0
        for block in super().listen(pipe, self.reading(options), most_frames):
            yield self.with_noise(block, frames, options.seed)
            frames += block["mel"].shape[1]
        self.check_length(frames)

    def usable_frames(self, frames: int) -> int:
        return frames + -frames % self.multiple

    def example_inputs(self, frames: int = 0, optional: bool = False) -> dict[str, Array]:
        wanted = {name: signal for name, signal in self.signals.items() if optional or not signal.optional}
        return super().example_inputs() | {name: signal.example(frames) for name, signal in wanted.items()}

    def probe_clips(self, frames: int) -> list[Features]:
        clips = super().probe_clips(frames)
        return [{**self.example_features(clip["mel"].shape[1]), **clip} for clip in clips]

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
        def blocks(clip: Clip, further: Features, size: int) -> Iterator[Features]:
            for index, block in enumerate(clip.blocks(size)):
                first, stop, own = index * size, min((index + 1) * size, clip.frames), dict(further)
                for key in self.signals.keys() & own.keys():
                    rate, extra = self.signals[key].rate, self.signals[key].extra * (stop == clip.frames)
                    own[key] = own[key][:, first * rate : stop * rate + extra]
                yield self.with_noise({**block, **own}, first, options.seed)

        batch = super()._batch(mel, self.reading(options), lengths, name, ours)
        for index, further in enumerate(self._further(options, batch.shape, batch.frames, name)):
            self.check_length((clip := batch.clips[index]).frames)
            batch.clips[index] = clip._replace(blocks=partial(blocks, clip, further))
        return batch

    def _further(
        self, options: InputOptions, shape: tuple[int, ...], frames: int, name: str
    ) -> list[dict[str, Array]]:
        """For each item of the batch axes `shape`. One array may serve them all."""
        given, items = options.inputs or {}, list[dict[str, Array]]({} for _ in range(math.prod(shape)))
        wanted = {key: (size, 1) for key, size in self.vectors.items()} | {
            key: (signal.channels, frames * signal.rate + signal.extra)
            for key, signal in self.signals.items()
            if key in given or not signal.optional
        }
        for key, own in wanted.items():
            axes = [size for size in own if size != 1]
            what = f"a vector of {own[0]} floats" if key in self.vectors else f"floats of shape {axes}"
            if key not in given:
                raise VocoderError(
                    f"{name}: the model also needs `{key}`, {what}. Save it under that name in the same "
                    f'file, or in Python pass inputs={{"{key}": values}}.'
                )
            values = as_array(given[key], key)
            found = [size for size in values.shape if size != 1]
            fits = is_float(values.dtype) and found[len(found) - len(axes) :] == axes
            if not fits or values.size not in (math.prod(own), math.prod(own) * len(items)):
                raise VocoderError(
                    f"{name}: `{key}` is {values.dtype} {list(values.shape)}, but must be "
                    f"{what.removeprefix('a vector of ')}, for all clips or for each."
                )
            arrays = to_float32(values).reshape(-1, *own)
            arrays = arrays.copy() if key in self.vectors else arrays  # a stream keeps those
            # Scanning a source takes long, and the engine finds a NaN in it by the output.
            checked = options.check_finite or key in self.vectors or not self.signals[key].optional
            for index, item in enumerate(items):
                item[key] = arrays[index % len(arrays)]
                if checked:
                    require_finite(item[key], f"{name}, `{key}`")
        return items


@dataclass
class _ConditionedFeed:
    takes: Conditioned
    frames: Feed
    vectors: Features
    seed: int

    def accept(self, push: Any, first_frame: int) -> Features:
        features = {**self.frames.accept(push, first_frame), **self.vectors}
        return self.takes.with_noise(features, first_frame, self.seed)

    def check_end(self, frames: int) -> None:
        self.takes.check_length(frames)
