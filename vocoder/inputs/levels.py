"""Tokens at several rates, as SNAC has them: a list of levels from coarse to fine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.formats.token_file import pick_tokens, read_tokens
from vocoder.inputs.noise_keys import KEY_ROWS, noise_keys
from vocoder.inputs.tokens import Tokens, integers
from vocoder.mel.layout import Layout


@dataclass
class Levels(Tokens):
    strides: tuple[int, ...]  # frames per token, of each level
    window: int  # of the model's attention, which takes only whole ones; 1 if it has none
    noisy: bool  # the last rows of features hold the keys of the model's noise

    row_word = "level"

    def __post_init__(self) -> None:
        self.step = math.lcm(*self.strides)  # the fewest frames that hold whole tokens of every level
        self.multiple = math.lcm(self.step, self.window)  # of frames, in any clip
        self.channels = len(self.strides) + KEY_ROWS * self.noisy

    def rows(self, value: object, layout: Layout | None, name: str) -> Array:
        if isinstance(value, Mapping):  # such as an open .npz
            value = self._by_length(pick_tokens(value, len(self.strides), name))
        if not isinstance(value, (list, tuple)):
            raise self._misfit(name, f"it is one array of shape {integers(value, name).shape}")
        if len(value) != len(self.strides):
            raise self._misfit(name, f"it is a list of {len(value)}")
        levels = [integers(level, f"{name}, level {index}") for index, level in enumerate(value)]
        shapes = [level.shape for level in levels]
        spans = {(s[:-1], s[-1] * stride) for s, stride in zip(shapes, self.strides, strict=True) if s}
        if len(spans) != 1 or () in shapes:
            raise self._misfit(name, f"its levels have the shapes {', '.join(map(str, shapes))}")
        [(batch, frames)] = spans
        rows = np.empty((*batch, len(levels), frames), np.int64)
        for index, (level, stride) in enumerate(zip(levels, self.strides, strict=True)):
            rows[..., index, :] = level.repeat(stride, axis=-1)
        return rows

    def features(self, rows: Array, first_frame: int, seed: int) -> Floats:
        features = np.empty((self.channels, rows.shape[1]), np.float32)
        features[: len(rows)] = rows
        if self.noisy:
            features[len(rows) :] = noise_keys(seed, first_frame, rows.shape[1])
        return features

    def read(self, path: Path, key: str | None) -> object:
        return self._by_length(read_tokens(path, key, len(self.strides)))

    def stride(self, row: int) -> int:
        return self.strides[row]

    def usable_frames(self, frames: int) -> int:
        return frames + -frames % self.multiple

    def check_length(self, frames: int, name: str) -> None:
        if frames % self.multiple:
            unit = "attention windows" if self.multiple > self.step else "tokens of every level"
            raise VocoderError(
                f"{name}: it has {frames} frames, but this model decodes whole {unit}, which take a multiple "
                f"of {self.multiple}. Pad it to {self.usable_frames(frames)}, "
                "as SNAC's encoder does, or trim it."
            )

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> list[Array]:
        counts = [self.usable_frames(frames) // stride for stride in self.strides]
        return [np.tile(self.random_tokens(row, count), (*batch, 1)) for row, count in enumerate(counts)]

    def example_push(self, frames: int) -> tuple[int, list[Array]]:
        frames += -frames % self.step
        return frames, [self.random_tokens(row, frames // stride) for row, stride in enumerate(self.strides)]

    def describe(self) -> str:
        return f"{len(self.strides)} levels of {self.size}"

    def facts(self) -> dict[str, dict[str, object]]:
        return {
            "tokens": {"strides": self.strides, "codebook_size": self.size, "frame_multiple": self.multiple}
        }

    def _by_length(self, arrays: list[Array]) -> object:
        """Names need not say which level is which, since lengths do. Equally long levels keep their order."""
        if len(arrays) != len(self.strides):
            return arrays[0]  # a bare one, to be refused as such
        places = sorted(range(len(arrays)), key=lambda level: -self.strides[level])
        ordered = sorted(arrays, key=lambda array: array.size)
        return [ordered[places.index(level)] for level in range(len(arrays))]

    def _misfit(self, name: str, found: str) -> VocoderError:
        ratio = " : ".join(str(self.step // stride) for stride in self.strides)
        return VocoderError(
            f"{name}: {found}, but the model takes {len(self.strides)} levels from coarse to fine, "
            f"with lengths in the ratio {ratio}. Give them as a list, or as the arrays of a .npz."
        )
