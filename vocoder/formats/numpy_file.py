"""The arrays in .npy and .npz files, as byte ranges that can be read a part at a time."""

import io
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy

from vocoder.common.arrays import Array
from vocoder.formats.reading import (
    ZIP_SIGNATURE,
    Allowance,
    Archive,
    BadFile,
    CutOff,
    is_compressed,
    read_at,
    reading,
)

MAX_ARRAYS = 10_000
_MAX_HEADER_BYTES = 4096

_PICKLED = "it holds pickled Python objects. Save the array itself, or several with numpy.savez."
_DAC_FILE = (
    "a .dac file is not supported: its tokens may be overlapping chunks for a decoder without padding, and "
    "their loudness has to be restored. Use `python -m dac decode`, or save DAC's `encode` codes as .npy."
)


@dataclass(frozen=True)
class NumpyArray:
    """An array's header and place. It keeps no file open."""

    path: Path
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    position: int  # of the first element: in the file, or in the member when that is compressed
    compressed_member: str | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Array:
        with self.path.open("rb") as file:
            if self.compressed_member is None:
                data = read_at(file, self.position, self.size)
            else:
                Allowance(file.seek(0, io.SEEK_END)).spend(self.size)
                archive = Archive(file)
                data = archive.read(archive.members[self.compressed_member], self.position, self.size)
        return np.ndarray(self.shape, self.dtype, data, order="F" if self.fortran_order else "C")

    @property
    def can_be_indexed(self) -> bool:
        return self.compressed_member is None

    def __getitem__(self, index: tuple[int | slice, ...]) -> Array:
        """Reads only that part. The file is mapped anew each time, so that its pages do not pile up."""
        with reading(self.path):
            order: Literal["F", "C"] = "F" if self.fortran_order else "C"
            return np.array(np.memmap(self.path, self.dtype, "r", self.position, self.shape, order)[index])


def list_arrays(path: Path, head: bytes) -> dict[str, NumpyArray] | None:
    """The arrays by name, "" for a .npy; None for other formats. Use it inside `reading`."""
    with path.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        if head.startswith(npy.MAGIC_PREFIX):
            array = _parse(path, partial(read_at, file, 0), 0, size)
            if array.dtype.hasobject:
                raise BadFile(_DAC_FILE if path.suffix.lower() == ".dac" else _PICKLED)
            return {"": array}
        if not head.startswith(ZIP_SIGNATURE):
            return None
        archive = Archive(file)
        members = {name[:-4]: member for name, member in archive.members.items() if name.endswith(".npy")}
        if len(members) > MAX_ARRAYS:
            raise BadFile(f"it holds over {MAX_ARRAYS:,} arrays. Save the input in a file of its own.")
        return {name: _parse_member(path, archive, member, size) for name, member in members.items()} or None


def _parse_member(path: Path, archive: Archive, member: zipfile.ZipInfo, file_size: int) -> NumpyArray:
    read = partial(archive.read, member, 0)
    if is_compressed(member):
        return _parse(path, read, 0, member.file_size, member.filename)
    start = archive.position(member)
    return _parse(path, read, start, min(member.file_size, file_size - start))


def _parse(
    path: Path, read: Callable[[int], Array], start: int, size: int, member: str | None = None
) -> NumpyArray:
    """The array whose `size` bytes, header included, begin at `start`. `read` returns the first of them."""
    header = io.BytesIO(read(min(size, _MAX_HEADER_BYTES)).tobytes())
    major, _ = npy.read_magic(header)
    shape, fortran_order, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(
        header
    )
    if min(shape, default=0) < 0:
        raise ValueError("invalid array shape")
    array = NumpyArray(path, shape, fortran_order, dtype, start + header.tell(), member)
    if not dtype.hasobject and header.tell() + array.size > size:
        raise CutOff
    return array
