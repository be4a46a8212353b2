"""Mel spectrograms as a model's input. Their features are the mel itself."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vocoder.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.foreign import as_array
from vocoder.formats.mel_file import open_mel
from vocoder.formats.mel_pipe import read_frames
from vocoder.inputs.kind import Batch, Clip, Feed, InputKind, InputOptions
from vocoder.mel.intake import MelIntake, prepare_clips, require_floats
from vocoder.mel.recipe import MelRecipe
from vocoder.mel.speech import speech_like_mel


@dataclass
class Mels(InputKind):
    recipe: MelRecipe

    def __post_init__(self) -> None:
        self.sample_rate, self.hop, self.channels = (
            self.recipe.sample_rate,
            self.recipe.hop,
            self.recipe.bands,
        )

    def batch(self, value: object, options: InputOptions, lengths: object = None, name: str = "") -> Batch:
        name = name or "mel"
        mel = _as_mel(value, name)
        clips = prepare_clips(
            mel, self.recipe, layout=options.layout, mel_scale=options.mel_scale, lengths=lengths, name=name
        )
        return Batch(clips, mel.shape[:-2], mel.shape[-1] * mel.shape[-2] // self.channels)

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


def _as_mel(value: object, name: str) -> Array:
    """Tokens are refused as such, before their shape could be."""
    if isinstance(value, (list, tuple)) and value and hasattr(value[0], "dtype"):  # SNAC's levels are ragged
        require_floats(as_array(value[0], name).dtype, name)
    mel = as_array(value, name)
    require_floats(mel.dtype, name)
    return mel


@dataclass
class _MelFeed(Feed):
    intake: MelIntake
    bands: int

    def accept(self, push: Any) -> Floats:
        block = _as_mel(push, "mel")
        if block.ndim != 2 or len(block) != self.bands:
            raise VocoderError(
                f"A stream takes [{self.bands}, frames], but this push is {list(block.shape)}."
            )
        return self.intake.accept(block)
