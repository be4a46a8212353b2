"""The keys that noise is hashed from. They travel with the frames, so every cut gives the same noise."""

from typing import TypeVar

import numpy as np

from vocoder.arrays import Array

Bits = TypeVar("Bits", int, Array)

KEY_ROWS = 2
_KEY_BITS = 24  # float32 holds them exactly
_GOLDEN = 0x9E3779B97F4A7C15


def noise_keys(seed: int, first_frame: int, frames: int) -> Array:
    """[2, frames], from the frames' places in the sequence that SplitMix64 makes of the mixed seed."""
    bits = np.arange(first_frame, first_frame + frames, dtype=np.uint64)
    bits *= _GOLDEN
    # Unmixed, some pairs of seeds would give the same noise but for a shift in time.
    bits += _mixed(int(seed))
    halves = _mixed(bits).astype("<u8", copy=False).view("<u4").reshape(frames, KEY_ROWS)
    return np.asarray(halves.T >> 32 - _KEY_BITS)


def _mixed(bits: Bits) -> Bits:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor & 0xFFFF_FFFF_FFFF_FFFF
    bits ^= bits >> 31
    return bits
