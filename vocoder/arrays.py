"""Array types, bfloat16, and the error measure that all accuracy limits use."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Array = NDArray[Any]


def nmse(reference: Array, value: Array) -> float:
    """Squared error over the reference's energy. Infinite when `value` is not finite."""
    wide = reference.astype(np.float64)
    error = float(np.square(value.astype(np.float64) - wide).sum())
    if not math.isfinite(error):
        return math.inf
    return error / max(float(np.square(wide).sum()), 1e-300)


def snr(reference: Array, value: Array) -> float:
    """Signal-to-noise ratio in dB, at most 300."""
    return -10 * math.log10(max(nmse(reference, value), 1e-30))


def from_bfloat16(bits: Array) -> Floats:
    """bfloat16 is the upper half of float32."""
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def to_bfloat16(values: Floats) -> Array:
    """The bits of the nearest bfloat16 to each finite value, with ties to even."""
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
