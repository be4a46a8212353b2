"""A codec's tokens as a model's input, whatever their arrangement."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from vocoder.common.arrays import Array, as_array, is_float
from vocoder.errors import VocoderError
from vocoder.graph.node import Features
from vocoder.inputs.kind import Batch, Clip, Feed, InputKind, InputOptions, Layout, batch_items
from vocoder.inputs.token_arrays import Found, pick_tokens, read_tokens

MAX_CODEBOOK_SIZE = 1 << 24


@dataclass
class Tokens(InputKind):
    size: int  # of each codebook

    row_word: ClassVar[str]  # what messages call a row
    example_layout = "batch-first"

    @property
    def arrays(self) -> int:
        """How many arrays hold a clip."""
        return 1

    @abstractmethod
    def rows(self, value: object, layout: Layout | None, name: str) -> Array:
        """[..., codebooks, frames] of integers, whose range is yet to be checked. A push has no layout."""

    @abstractmethod
    def features(self, rows: Array, first_frame: int, seed: int) -> Features:
        """From [codebooks, frames]."""

    def arranged(self, found: Found) -> object:
        """Arrays from a file or a mapping, as a caller would pass them."""
        return found.arrays[0]

    def stride(self, row: int) -> int:
        """Frames per token."""
        return 1

    def check_length(self, frames: int, name: str) -> None:
        """Refuses a clip whose length is not one of the `usable_frames`."""

    def batch(self, value: object, options: InputOptions, lengths: object = None, name: str = "") -> Batch:
        name = name or "tokens"
        _check_options(options)
        if isinstance(value, Mapping):  # such as an open .npz
            found = pick_tokens(value, self.arrays, name)
            value, lengths = self.arranged(found), found.lengths if lengths is None else lengths
        rows = self.rows(value, options.layout, name)
        if not rows.size:
            raise VocoderError(f"{name}: it is empty. A clip needs at least one frame.")

        def blocks(clip: Array, size: int) -> Iterator[Features]:
            for start in range(0, clip.shape[1], size):
                yield self.features(clip[:, start : start + size], start, options.seed)

        shape, frames, clips = rows.shape[:-2], rows.shape[-1], []
        for index, item, length in batch_items(shape, frames, lengths, name):
            self.check_length(length, item)
            self.check_range(clip := rows[index][:, :length], 0, item)
            clips.append(Clip(item, length, partial(blocks, clip)))
        return Batch(clips, shape, frames)

    def open(self, path: Path, options: InputOptions) -> list[Clip]:
        found = read_tokens(path, options.key, self.arrays)
        return self.batch(self.arranged(found), options, found.lengths, str(path)).clips

    def feed(self, options: InputOptions) -> Feed:
        _check_options(options)
        return _TokenFeed(self, options.seed)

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
    if options.mel_scale not in ("auto", "as-is"):
        raise VocoderError("This model takes tokens, which have no mel scale. Drop --mel-scale.")
    if not isinstance(options.seed, (int, np.integer)) or not 0 <= options.seed < 1 << 64:
        raise VocoderError(f"The seed is {options.seed!r}, but must be a whole number from 0 to 2**64 - 1.")


@dataclass
class _TokenFeed:
    tokens: Tokens
    seed: int
    codebooks: int = 0  # of the pushes so far

    def accept(self, push: Any, first_frame: int) -> Features:
        if isinstance(push, Mapping):
            push = self.tokens.arranged(pick_tokens(push, self.tokens.arrays, "tokens"))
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
