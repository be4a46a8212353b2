"""Array types and the error measure that all accuracy limits use."""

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
