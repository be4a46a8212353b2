"""Mel spectrograms as a model's input. Their features are the mel itself."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vocoder.batches import clip_name, split_batch
from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.formats.mel_file import open_mel
from vocoder.formats.mel_pipe import read_frames
from vocoder.inputs.kind import Batch, Clip, Feed, InputKind, InputOptions
from vocoder.mel.extract import speech_like_mel
from vocoder.mel.intake import MelIntake, as_mel
from vocoder.mel.layout import is_bands_first, require_frames
from vocoder.mel.recipe import MelRecipe


@dataclass
class Mels(InputKind):
    recipe: MelRecipe

    def __post_init__(self) -> None:
        self.sample_rate, self.hop = self.recipe.sample_rate, self.recipe.hop
        self.channels = self.recipe.bands

    def unchecked_batch(
        self, value: object, options: InputOptions, lengths: object = None, name: str = ""
    ) -> Batch:
        """Float32 that needs no conversion is not copied, and its check can wait. Padding gets none."""
        name = name or "mel"
        mel = as_mel(value, name)
        if not is_bands_first(mel.shape, self.channels, options.layout, name):
            mel = mel.swapaxes(-1, -2)
        require_frames(mel.shape, name)
        items, shape, frames = split_batch(mel, lengths), mel.shape[:-2], mel.shape[-1]

        def accept() -> list[Floats]:
            return [
                MelIntake(self.recipe, options.mel_scale, clip_name(name, index, len(items))).accept(item)
                for index, item in enumerate(items)
            ]

        if mel.dtype == np.float32 and options.mel_scale in ("auto", "as-is"):
            return Batch(items, shape, frames, accept)
        return Batch(accept(), shape, frames)

    def feed(self, options: InputOptions) -> Feed:
        return _MelFeed(MelIntake(self.recipe, options.mel_scale), self.channels)

    def open(self, path: Path, options: InputOptions) -> Sequence[Clip]:
        return open_mel(
            path, self.recipe, key=options.key, layout=options.layout, mel_scale=options.mel_scale
        )

    def listen(self, pipe: BinaryIO, options: InputOptions, most_frames: int) -> Iterator[Floats]:
        intake = MelIntake(self.recipe, options.mel_scale, "stdin")
        return map(intake.accept, read_frames(pipe, self.channels, most_frames))

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Floats:
        return np.tile(speech_like_mel(self.recipe, frames), (*batch, 1, 1))

    def describe(self) -> str:
        return f"{self.channels} bands, {self.recipe.fmin:g}-{self.recipe.fmax:g} Hz"

    def facts(self) -> dict[str, dict[str, object]]:
        return {"recipe": asdict(self.recipe)}


@dataclass
class _MelFeed(Feed):
    intake: MelIntake
    bands: int

    def accept(self, push: Any, first_frame: int) -> Floats:
        block = as_mel(push, "mel")
        if block.ndim != 2 or len(block) != self.bands:
            raise VocoderError(
                f"A stream takes [{self.bands}, frames], but this push is {list(block.shape)}."
            )
        return self.intake.accept(block)
