"""Reads safetensors: a length, a JSON index, then the data.

The safetensors package maps the file and copies from it, which doubles resident memory.
"""

import io
import json
import math
from functools import partial
from typing import Any

import numpy as np

from vocoder.common.arrays import BFLOAT16, Array
from vocoder.formats.reading import (
    MAX_AXES,
    Allowance,
    BadFile,
    CutOff,
    StoredTensor,
    is_count,
    read_at,
    read_index,
)

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": BFLOAT16} | {
    f"{kind}{8 * width}": f"<{kind.lower()}{width}" for kind in "IU" for width in (1, 2, 4, 8)
}


def is_safetensors(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_safetensors(file: io.BufferedReader) -> dict[str, StoredTensor]:
    """The tensors of floats and integers, which can be read while `file` is open. Use it inside `reading`."""
    index_size = int(read_at(file, 0, 8).view("<u8")[0])
    index = json.loads(read_index(partial(read_at, file, 8), index_size))
    index.pop("__metadata__", None)
    file_size = file.seek(0, io.SEEK_END)
    allowance = Allowance(file_size)

    def read(position: int, size: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        allowance.spend(size)
        return read_at(file, position, size).view(dtype).reshape(shape)

    tensors = {}
    for name, entry in index.items():
        shape, (start, end) = tuple(entry["shape"]), entry["data_offsets"]
        if len(shape) > MAX_AXES or not all(map(is_count, (start, end, *shape))):
            raise ValueError("invalid tensor shape")
        if 8 + index_size + end > file_size:
            raise CutOff
        if entry["dtype"] in _DTYPES:
            dtype = np.dtype(_DTYPES[entry["dtype"]])
            if end - start != math.prod(shape) * dtype.itemsize:
                raise ValueError("a tensor does not fit its bytes")
            place = (8 + index_size + start, end - start)
            tensors[name] = StoredTensor(shape, dtype, partial(read, *place, dtype, shape))
        elif entry["dtype"].startswith("F"):
            raise BadFile(
                f"its tensors are quantised ({entry['dtype']}). Use a file of 16- or 32-bit floats."
            )
    return tensors
