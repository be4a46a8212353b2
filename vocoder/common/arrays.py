"""Array types, other libraries' tensors as arrays, and the error measure that accuracy limits use."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocoder.errors import VocoderError

Floats = NDArray[np.float32]
Array = NDArray[Any]


def nmse(reference: Array, value: Array) -> float:
    """Squared error over the reference's energy. Infinite when `value` is not finite."""
    exact = reference.astype(np.float64)
    error = float(np.square(value.astype(np.float64) - exact).sum())
    if not math.isfinite(error):
        return math.inf
    return error / max(float(np.square(exact).sum()), 1e-300)


def snr(reference: Array, value: Array) -> float:
    """Signal-to-noise ratio in dB, at most 300."""
    return -10 * math.log10(max(nmse(reference, value), 1e-30))


def audible_snr(reference: Array, value: Array) -> float:
    """As `snr`, but audio under -60 dBFS counts as that loud. So 40 dB is then an error of -100 dBFS."""
    power = max(float(np.square(reference, dtype=np.float64).mean()), 1e-300)
    return snr(reference, value) + 10 * math.log10(max(1e-6 / power, 1))


def from_bfloat16(bits: Array) -> Floats:
    """bfloat16 is the upper half of float32."""
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def to_bfloat16(values: Floats) -> Array:
    """The bits of the nearest bfloat16 to each finite value, with ties to even."""
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


# Two raw bytes, as numpy.save writes bfloat16. ml_dtypes has a real type, but is slow to import.
BFLOAT16 = "V2"


def as_array(value: Any, name: str) -> Array:
    """`value` as an array, sharing its memory where NumPy can. `name` is what messages call it."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        if hasattr(value, "detach"):  # PyTorch exports no gradients, GPU memory or bfloat16
            value = value.detach().cpu()
            if "bfloat16" in str(value.dtype):
                value = value.float()
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        return np.from_dlpack(value) if only_dlpack else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise VocoderError(
            f"{name}: it cannot be read as an array ({error}). Pass one array or tensor."
        ) from error


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names)


def to_float32(array: Array) -> Floats:
    """Any `is_float` type as float32, with no copy if it is already. Overflow gives infinity."""
    if array.dtype == np.float32:
        return array
    if array.dtype.kind == "V":
        return from_bfloat16(array.view("<u2"))
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(np.float32)
