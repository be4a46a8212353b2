"""Tokens at several rates, as SNAC has them: a list of levels from coarse to fine."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import VocoderError
from vocoder.graph.node import Features, Node, token_input
from vocoder.inputs.kind import Layout
from vocoder.inputs.token_arrays import Found
from vocoder.inputs.tokens import Tokens, integers

_KEY_BITS = 24
_KEY_BLOCK = 2048  # frames whose keys are made at once and kept, since a short decode would notice the time


@dataclass
class Levels(Tokens):
    strides: tuple[int, ...]  # frames per token, of each level
    segment: int  # of the model's attention, which takes only whole ones; 1 if it has none
    noisy: bool  # the graph also takes `noise keys`

    row_word = "level"

    def __post_init__(self) -> None:
        self.step = math.lcm(*self.strides)  # the fewest frames that hold whole tokens of every level
        self.multiple = math.lcm(self.step, self.segment)  # of frames, in any clip

    @property
    def arrays(self) -> int:
        return len(self.strides)

    @property
    def takes_seed(self) -> bool:
        return self.noisy

    def node(self) -> Node:
        return token_input(len(self.strides))

    def rows(self, value: object, layout: Layout | None, name: str) -> Array:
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

    def features(self, rows: Array, first_frame: int, seed: int) -> Features:
        keys = {"noise keys": noise_keys(seed, first_frame, rows.shape[1])} if self.noisy else {}
        return {"tokens": rows.astype(np.int32), **keys}

    def stride(self, row: int) -> int:
        return self.strides[row]

    def usable_frames(self, frames: int) -> int:
        return frames + -frames % self.multiple

    def check_length(self, frames: int, name: str) -> None:
        if frames % self.multiple:
            unit = "attention segments" if self.multiple > self.step else "tokens of every level"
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

    def facts(self) -> dict[str, dict[str, object] | None]:
        return {
            "tokens": {"strides": self.strides, "codebook_size": self.size, "frame_multiple": self.multiple}
        }

    def arranged(self, found: Found) -> object:
        """Names need not say which level is which, since lengths do. Equally long levels keep their order."""
        if len(arrays := found.arrays) != len(self.strides):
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


def noise_keys(seed: int, first_frame: int, frames: int) -> Array:
    """[2, frames], read-only.

    Noise is hashed from each frame's keys, so every cut of a clip gives the same.
    """
    first, start = divmod(first_frame, _KEY_BLOCK)
    blocks = [_key_block(int(seed), first + index) for index in range((start + frames) // _KEY_BLOCK + 1)]
    return (blocks[0] if len(blocks) == 1 else np.hstack(blocks))[:, start : start + frames]


@lru_cache(maxsize=64)
def _key_block(seed: int, index: int) -> Array:
    """SplitMix64's output at each frame. The seed is mixed too, or some seeds would only shift the noise."""
    frames = np.arange(index * _KEY_BLOCK, (index + 1) * _KEY_BLOCK, dtype=np.uint64)
    bits = _mixed(frames * np.uint64(0x9E3779B97F4A7C15) + _mixed(np.array([seed], np.uint64)))
    halves = bits.astype("<u8", copy=False).view("<u4").reshape(-1, 2)
    return np.ascontiguousarray(halves.T >> 32 - _KEY_BITS, np.int32)


def _mixed(bits: Array) -> Array:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * np.uint64(factor)
    bits ^= bits >> 31
    return bits
