"""A codec's tokens as a model's input, whatever their arrangement.

Their features are a row of tokens for each codebook, as exact floats, then any rows that steer the model.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np

from vocoder.batches import MAX_CLIPS, clip_name, split_batch
from vocoder.common.arrays import Array, Floats, as_array, is_float
from vocoder.errors import VocoderError
from vocoder.inputs.kind import Batch, Clip, Feed, InputKind, InputOptions
from vocoder.mel.layout import Layout, check_layout

MAX_CODEBOOK_SIZE = 1 << 24  # the integers that float32 holds exactly
ABSENT = -1  # in the row of a codebook that a clip does not use


@dataclass
class Tokens(InputKind):
    sample_rate: int
    hop: int
    size: int  # of each codebook

    row_word: ClassVar[str]  # what messages call a row
    example_layout = "batch-first"

    @abstractmethod
    def rows(self, value: object, layout: Layout | None, name: str) -> Array:
        """[..., codebooks, frames] of integers, whose range is yet to be checked. A push has no layout."""

    @abstractmethod
    def features(self, rows: Array, first_frame: int, seed: int) -> Floats:
        """[channels, frames] from [codebooks, frames]."""

    @abstractmethod
    def read(self, path: Path, key: str | None) -> object:
        """A file's tokens, as a caller would pass them."""

    def stride(self, row: int) -> int:
        """Frames per token."""
        return 1

    def check_length(self, frames: int, name: str) -> None:
        """Refuses a clip whose length is not one of the `usable_frames`."""

    def unchecked_batch(
        self, value: object, options: InputOptions, lengths: object = None, name: str = ""
    ) -> Batch:
        name = name or "tokens"
        _check_options(options)
        rows = self.rows(value, options.layout, name)
        shape, frames = rows.shape[:-2], rows.shape[-1]
        if not rows.size:
            raise VocoderError(f"{name}: it is empty. A clip needs at least one frame.")
        count = math.prod(shape)
        if count > MAX_CLIPS:
            raise VocoderError(f"{name}: it holds over {MAX_CLIPS:,} clips. Split it.")
        items, clips = split_batch(rows, lengths), []
        for index, item in enumerate(items):
            self.check_length(item.shape[1], clip_name(name, index, count))
            clips.append(self.features(item, 0, options.seed))

        def check() -> None:
            for index, item in enumerate(items):
                self.check_range(item, 0, clip_name(name, index, count))

        return Batch(clips, shape, frames, check)

    def feed(self, options: InputOptions) -> Feed:
        _check_options(options)
        return _TokenFeed(self, options.seed)

    def open(self, path: Path, options: InputOptions) -> Sequence[Clip]:
        clips = self.batch(self.read(path, options.key), options, name=str(path)).clips
        return [
            _LoadedClip(clip_name(str(path), index, len(clips)), clip) for index, clip in enumerate(clips)
        ]

    def listen(self, pipe: BinaryIO, options: InputOptions, most_frames: int) -> Iterator[Floats]:
        raise VocoderError(
            "stdin: this model takes tokens, and bare bytes would not say which codebook each belongs to. "
            "Give a file, or stream from Python."
        )

    def check_range(self, rows: Array, first_frame: int, name: str) -> None:
        # On a short clip, `min` and `max` would take several times as long.
        if rows.size and not 0 <= rows.item(rows.argmin()) <= rows.item(rows.argmax()) < self.size:
            frame, row = np.argwhere(((rows < 0) | (rows >= self.size)).T)[0]
            raise VocoderError(
                f"{name}: {self.row_word} {row}, position {(first_frame + frame) // self.stride(row)} holds "
                f"{rows[row, frame]}, but tokens run from 0 to {self.size - 1}. Remove padding and a "
                "language model's special tokens and offsets, and check that the tokens are this codec's."
            )

    def random_tokens(self, row: int, count: int) -> Array:
        """From raw bits, because NumPy promises that only those never change."""
        return (np.random.PCG64(row).random_raw(count) % self.size).astype(np.int64)


def integers(value: object, name: str) -> Array:
    array = as_array(value, name)
    if array.dtype.kind in "iu":
        return array
    if not array.size:  # NumPy makes floats of an empty list
        return np.empty(array.shape, np.int64)
    held = "floats, as a mel does" if is_float(array.dtype) else f"values of type {array.dtype}"
    raise VocoderError(
        f"{name}: it holds {held}, but this model is a codec's decoder and takes integer tokens. "
        "Convert tokens to an integer type; for a mel, pick a mel model from `vocoder models`."
    )


def _check_options(options: InputOptions) -> None:
    check_layout(options.layout)
    if options.mel_scale not in ("auto", "as-is"):
        raise VocoderError("This model takes tokens, which have no mel scale. Drop --mel-scale.")
    if not isinstance(options.seed, (int, np.integer)) or not 0 <= options.seed < 1 << 64:
        raise VocoderError(f"The seed is {options.seed!r}, but must be a whole number from 0 to 2**64 - 1.")


@dataclass
class _TokenFeed(Feed):
    tokens: Tokens
    seed: int
    codebooks: int = 0  # of the pushes so far

    def accept(self, push: Any, first_frame: int) -> Floats:
        rows = self.tokens.rows(push, None, "tokens")
        *batch, codebooks, frames = rows.shape
        if math.prod(batch) != 1:
            raise VocoderError(f"A stream takes one clip, but this push has the batch axes {batch}.")
        if self.codebooks not in (0, codebooks):
            raise VocoderError(
                f"This stream began with {self.codebooks} codebooks, but this push has {codebooks}. "
                "Push [codebooks, frames], with the same codebooks each time."
            )
        rows = rows.reshape(codebooks, frames)
        self.tokens.check_range(rows, first_frame, "tokens")
        self.codebooks = codebooks
        return self.tokens.features(rows, first_frame, self.seed)

    def check_end(self, frames: int) -> None:
        self.tokens.check_length(frames, "tokens")


@dataclass(frozen=True)
class _LoadedClip:
    name: str
    features: Floats

    @property
    def frames(self) -> int:
        return int(self.features.shape[1])

    def blocks(self, frames: int) -> Iterator[Floats]:
        return (self.features[:, start : start + frames] for start in range(0, self.frames, frames))
