"""Tokens at one rate: [codebooks, frames]."""

from dataclasses import dataclass

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import VocoderError
from vocoder.graph.node import Features, Node, token_input
from vocoder.inputs.kind import Layout
from vocoder.inputs.tokens import Tokens, integers

ABSENT = -1  # in the row of a codebook that a clip does not use


@dataclass
class Codebooks(Tokens):
    counts: tuple[int, ...]  # how many of the leading codebooks a clip may use
    tells_count: bool = False  # the graph's input `bandwidth` is the place of the clip's count in `counts`
    codebooks_lead: bool = False  # the codec's own package gives [codebooks, batch, frames]

    row_word = "codebook"

    def __post_init__(self) -> None:
        self.codebooks = max(self.counts)

    def node(self) -> Node:
        return token_input(self.codebooks)

    def rows(self, value: object, layout: Layout | None, name: str) -> Array:
        given = integers(value, name)
        rows = self._arranged(given, layout, name)
        if rows.ndim >= 2 and rows.shape[-2] in self.counts:
            return rows
        advice = "Use the codec that made the tokens"
        if given.ndim >= 2:
            if given.shape[-2] in self.counts:
                advice = f"They fit as they are, so drop --layout {layout}"
            elif given.shape[-1] in self.counts:  # not guessed, since short clips fit either way
                advice = (
                    f"If the frames come first, {'pass --layout frames-first' if layout else 'transpose it'}"
                )
            elif len(given) in self.counts and layout:
                advice += ", or if the codebooks come before the batch, pass --layout codebooks-first"
        raise VocoderError(
            f"{name}: its shape is {given.shape}, but the model takes [codebooks, frames] with "
            f"{self._counts()}. {advice}."
        )

    def features(self, rows: Array, first_frame: int, seed: int) -> Features:
        count, frames = rows.shape
        tokens = np.empty((self.codebooks, frames), np.int32)
        tokens[:count], tokens[count:] = rows, ABSENT
        if self.tells_count:
            return {"tokens": tokens, "bandwidth": np.full((1, frames), self.counts.index(count), np.int32)}
        return {"tokens": tokens}

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Array:
        return np.tile([self.random_tokens(row, frames) for row in range(self.codebooks)], (*batch, 1, 1))

    def describe(self) -> str:
        return f"{self._counts()} of {self.size}"

    def facts(self) -> dict[str, dict[str, object] | None]:
        return {"tokens": {"codebooks": self.counts, "codebook_size": self.size}}

    def _arranged(self, given: Array, layout: Layout | None, name: str) -> Array:
        """With the batch axes first and the frames last, as far as the layout or the shape tells."""
        if given.ndim < 2:
            return given[None] if self.codebooks == 1 else given
        if layout == "frames-first":
            return given.swapaxes(-1, -2)
        if layout == "codebooks-first":
            return np.moveaxis(given, 0, -2)
        if given.ndim == 2 and self.codebooks == 1 and len(given) > 1:
            # [batch, frames], but a column is more likely one clip.
            return given[:, None] if given.shape[1] > 1 or layout == "batch-first" else given
        if given.ndim != 3 or not self.codebooks_lead or layout == "batch-first":
            return given
        first, second, last = given.shape
        if first not in self.counts or first == second == 1:
            return given
        if second in self.counts:
            if layout is None:  # a stream takes one clip, and says so
                return given.swapaxes(0, 1) if second == 1 else given
            other = "batch-first for [batch, codebooks, frames]"
        elif last in self.counts and second > 1 and layout == "auto":
            other = "frames-first for [batch, frames, codebooks]"
        else:
            return given.swapaxes(0, 1)
        raise VocoderError(
            f"{name}: its shape is {given.shape}, which fits two orders of axes. Pass --layout "
            "codebooks-first for [codebooks, batch, frames], as the codec's own package gives them, "
            f"or {other}."
        )

    def _counts(self) -> str:
        *fewer, most = sorted(set(self.counts))
        if not fewer:
            return "1 codebook" if most == 1 else f"{most} codebooks"
        if len(fewer) == most - 1:
            return f"1 to {most} codebooks"
        return f"{', '.join(map(str, fewer))} or {most} codebooks"
