"""Reads what `torch.save` writes, in the zip and the legacy container, without PyTorch."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from vocoder.common.arrays import BFLOAT16, Array
from vocoder.formats.inert_pickle import Placeholder, unpickle
from vocoder.formats.reading import (
    MAX_AXES,
    MAX_INDEX_BYTES,
    ZIP_SIGNATURE,
    Allowance,
    Archive,
    BadFile,
    CutOff,
    StoredTensor,
    is_compressed,
    is_count,
    read_at,
    read_index,
)

_LEGACY_SIGNATURE = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")

_DTYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": BFLOAT16,
    "ComplexFloatStorage": "<c8",
    "ComplexDoubleStorage": "<c16",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
    "UntypedStorage": "u1",
}
# Types that have no storage class, and so come with the tensor.
_NEWER_DTYPES = {"torch.uint16": "<u2", "torch.uint32": "<u4", "torch.uint64": "<u8"}


@dataclass(frozen=True)
class _Storage:
    key: str
    dtype: np.dtype[Any]
    count: int

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize


def is_torch_file(head: bytes) -> bool:
    return head.startswith(ZIP_SIGNATURE) or _LEGACY_SIGNATURE in head


def read_torch_file(file: io.BufferedReader) -> object:
    """The saved object as dicts, lists, tuples, scalars, `Placeholder`s and `StoredTensor`s.

    The tensors can be read while `file` is open. Use it inside `reading`, which words the errors.
    """
    file.seek(0)
    return _ZipReader(file).load() if file.read(4) == ZIP_SIGNATURE else _LegacyReader(file).load()


class _Reader:
    """Builds tensors from a pickle. The containers differ in where that and the storages are."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._allowance = Allowance(self._size)
        self._storages: dict[str, _Storage] = {}

    def _read_bytes(self, storage: _Storage, start: int, size: int) -> Array:
        raise NotImplementedError

    def _unpickle(self, stream: io.BytesIO) -> Any:
        functions: dict[str, Callable[..., object]] = {
            "collections.OrderedDict": lambda *_: {},
            "collections.defaultdict": lambda *_: {},
            "torch._utils._rebuild_tensor": self._tensor,
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_tensor_v3": self._newer_tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
            "torch._tensor._rebuild_from_type_v2": self._tensor_subclass,
        }
        return unpickle(stream, functions, self._storage)

    def _storage(self, identity: Any) -> object:
        if identity[0] != "storage":  # legacy files keep the source of pickled modules this way
            return Placeholder("module")
        _, kind, key, _, count = identity[:5]
        dtype = _DTYPES.get(kind.name[-32:].rpartition(".")[2])
        if dtype is None:
            return kind
        if not isinstance(key, str) or not is_count(count) or any(identity[5:]):
            raise ValueError("invalid storage")
        return self._storages.setdefault(key, _Storage(key, np.dtype(dtype), count))

    def _tensor_subclass(self, function: Placeholder, _class: object, arguments: Any, *_: object) -> object:
        plain = function.name == "torch._utils._rebuild_tensor_v2"
        return self._tensor(*arguments[:4]) if plain else function

    def _newer_tensor(self, storage: object, *arguments: Any) -> object:
        name = _NEWER_DTYPES.get(arguments[5].name)
        if not (name and isinstance(storage, _Storage)):
            return Placeholder("torch.Tensor")
        dtype = np.dtype(name)
        return self._tensor(_Storage(storage.key, dtype, storage.size // dtype.itemsize), *arguments[:3])

    def _tensor(self, storage: object, offset: Any, shape: Any, strides: Any, *_: object) -> object:
        if not isinstance(storage, _Storage):
            return Placeholder("torch.Tensor")
        if not len(shape) == len(strides) <= MAX_AXES or not all(map(is_count, (offset, *shape, *strides))):
            raise ValueError("invalid tensor shape")
        shape, strides = tuple(shape), tuple(strides)
        last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        span = 0 if 0 in shape else last + 1
        if span and offset + span > storage.count:
            raise ValueError("a tensor lies outside its storage")
        read = partial(self._read, storage, offset, span, shape, strides)
        return StoredTensor(shape, storage.dtype, read)

    def _read(
        self, storage: _Storage, offset: int, span: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Array:
        width = storage.dtype.itemsize
        self._allowance.spend(max(span, math.prod(shape)) * width)
        data = self._read_bytes(storage, offset * width, span * width)
        # Unlike as_strided, this constructor checks the strides against the buffer.
        return np.ndarray(shape, storage.dtype, data, strides=[stride * width for stride in strides])


class _ZipReader(_Reader):
    """`<prefix>/data.pkl` and one member `<prefix>/data/<key>` for each storage."""

    def load(self) -> object:
        self._archive = Archive(self._file)
        self._members = {name.partition("/")[2]: info for name, info in self._archive.members.items()}
        if "constants.pkl" in self._members:
            raise BadFile("this is a TorchScript program. Use the checkpoint that it was exported from.")
        if "data.pkl" not in self._members:
            raise BadFile("this zip archive is not a PyTorch file. Unpack it and use the file inside.")
        if "byteorder" in self._members and self._read_record("byteorder") != b"little":
            raise BadFile("it was saved on a big-endian machine. Save it again as safetensors.")
        return self._unpickle(io.BytesIO(self._read_record("data.pkl")))

    def _read_record(self, name: str) -> bytes:
        info = self._members[name]
        return read_index(partial(self._archive.read, info, 0), info.file_size)

    def _read_bytes(self, storage: _Storage, start: int, size: int) -> Array:
        info = self._members.get(f"data/{storage.key}")
        if info is None or info.file_size < storage.size:
            raise ValueError("a storage is missing or too short")
        if is_compressed(info):
            self._allowance.spend(start)  # what comes before is unpacked too
        return self._archive.read(info, start, size)


class _LegacyReader(_Reader):
    """Five pickles (magic, version, system, object, storage keys), then each storage after its length."""

    def load(self) -> object:
        self._file.seek(0)
        stream = io.BytesIO(self._file.read(MAX_INDEX_BYTES))
        try:
            *_, saved, keys = [self._unpickle(stream) for _ in range(5)]
        except ValueError:
            if stream.tell() == self._size:
                raise CutOff from None
            raise
        self._starts: dict[str, int] = {}
        position = stream.tell()
        for key in keys:
            if not isinstance(key, str) or key not in self._storages:
                raise ValueError("a storage of unknown type")
            storage = self._storages[key]
            if read_at(self._file, position, 8).view("<i8")[0] != storage.count:
                raise ValueError("a storage has the wrong length")
            self._starts[key] = position + 8
            position += 8 + storage.size
        if position > self._size:
            raise CutOff
        return saved

    def _read_bytes(self, storage: _Storage, start: int, size: int) -> Array:
        return read_at(self._file, self._starts[storage.key] + start, size)
