"""NumPy's view of other libraries' tensors, without importing those libraries."""

from typing import Any

import numpy as np

from vocoder.arrays import Array, Floats, from_bfloat16
from vocoder.errors import VocoderError

# Two raw bytes, as numpy.save writes bfloat16. ml_dtypes has a real type, but is slow to import.
BFLOAT16 = "V2"


def as_array(value: Any, name: str) -> Array:
    """`value` as an array, sharing its memory where NumPy can. `name` is what messages call it."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        if hasattr(value, "detach"):  # PyTorch exports neither gradients nor bfloat16
            value = value.detach()
            if "bfloat16" in str(value.dtype):
                value = value.float()
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        return np.from_dlpack(value) if only_dlpack else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise VocoderError(
            f"{name}: it cannot be read as an array ({error}). Pass one array or tensor that is on the CPU."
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
