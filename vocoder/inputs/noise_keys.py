"""The keys that noise is hashed from. They travel with the frames, so every cut gives the same noise."""

from functools import lru_cache

import numpy as np

from vocoder.common.arrays import Array, Floats

KEY_ROWS = 2
_KEY_BITS = 24  # float32 holds them exactly
_BLOCK_FRAMES = 2048  # made at once and kept, since a short decode would notice the time


def noise_keys(seed: int, first_frame: int, frames: int) -> Floats:
    """[2, frames], which must not be written to."""
    first, start = divmod(first_frame, _BLOCK_FRAMES)
    blocks = [_block(int(seed), first + index) for index in range((start + frames) // _BLOCK_FRAMES + 1)]
    return (blocks[0] if len(blocks) == 1 else np.hstack(blocks))[:, start : start + frames]


@lru_cache(maxsize=64)
def _block(seed: int, index: int) -> Floats:
    """SplitMix64's output at each frame. The seed is mixed too, or some would only shift the noise."""
    frames = np.arange(index * _BLOCK_FRAMES, (index + 1) * _BLOCK_FRAMES, dtype=np.uint64)
    bits = _mixed(frames * 0x9E3779B97F4A7C15 + _mixed(np.array([seed], np.uint64)))
    halves = bits.astype("<u8", copy=False).view("<u4").reshape(-1, KEY_ROWS)
    return np.ascontiguousarray(halves.T >> 32 - _KEY_BITS, np.float32)


def _mixed(bits: Array) -> Array:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor
    bits ^= bits >> 31
    return bits
