"""NumPy's view of other libraries' tensors, without importing those libraries."""

from typing import Any

import numpy as np

from vocoder.arrays import Array
from vocoder.errors import VocoderError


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
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")
