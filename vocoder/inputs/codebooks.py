"""Tokens at one rate: [codebooks, frames]."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vocoder.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.formats.token_file import read_tokens
from vocoder.inputs.tokens import ABSENT, Tokens, integers
from vocoder.mel.layout import Layout


@dataclass
class Codebooks(Tokens):
    counts: tuple[int, ...]  # how many of the leading codebooks a clip may use
    tells_count: bool = False  # a last row of features holds the place of the clip's count in `counts`

    row_word = "codebook"

    def __post_init__(self) -> None:
        self.codebooks = max(self.counts)
        self.channels = self.codebooks + self.tells_count

    def rows(self, value: object, layout: Layout, name: str) -> Array:
        given = rows = integers(value, name)
        if rows.ndim == 1 and self.codebooks == 1:
            return rows[None]
        if rows.ndim >= 2 and layout == "frames-first":
            rows = rows.swapaxes(-1, -2)
        if rows.ndim >= 2 and rows.shape[-2] in self.counts:
            return rows
        # WavTokenizer and Vocos put the codebooks before the batch. Taken only where nothing else is meant.
        if rows.ndim == 3 and len(rows) in self.counts and 1 in (self.codebooks, rows.shape[1]):
            return rows.swapaxes(0, 1)
        advice = "Use the codec that made the tokens, and put any batch axes first"
        if rows.ndim >= 2 and rows.shape[-1] in self.counts:  # not guessed, since short clips fit either way
            advice = "If the frames come first, pass --layout frames-first"
        raise VocoderError(
            f"{name}: its shape is {given.shape}, but the model takes [codebooks, frames] with "
            f"{self._counts()}. {advice}."
        )

    def features(self, rows: Array, first_frame: int, seed: int) -> Floats:
        features = np.empty((self.channels, rows.shape[1]), np.float32)
        features[: len(rows)] = rows
        features[len(rows) :] = ABSENT
        if self.tells_count:
            features[-1] = self.counts.index(len(rows))
        return features

    def read(self, path: Path, key: str | None) -> object:
        return read_tokens(path, key, 1)[0]

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Array:
        return np.tile([self.random_tokens(row, frames) for row in range(self.codebooks)], (*batch, 1, 1))

    def describe(self) -> str:
        return f"{self._counts()} of {self.size}"

    def facts(self) -> dict[str, dict[str, object]]:
        return {"tokens": {"codebooks": self.counts, "codebook_size": self.size}}

    def _counts(self) -> str:
        *fewer, most = sorted(set(self.counts))
        if not fewer:
            return "1 codebook" if most == 1 else f"{most} codebooks"
        if len(fewer) == most - 1:
            return f"1 to {most} codebooks"
        return f"{', '.join(map(str, fewer))} or {most} codebooks"
