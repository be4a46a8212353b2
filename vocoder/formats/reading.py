"""What all readers share: one kind of error for any bad file, and a bound on what a file may expand to."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import VocoderError

MAX_AXES = 8
MAX_INDEX_BYTES = 16 << 20
MAX_BYTES = 8 << 30
MAX_EXPANSION = 16
FREE_BYTES = 256 << 20  # a small file may pass MAX_EXPANSION: silence compresses without limit

_LFS_POINTER = b"version https://git-lfs"


class BadFile(Exception):
    """The cause and the fix, from code that does not know the file's name. `reading` adds that."""


class CutOff(BadFile):
    def __init__(self) -> None:
        super().__init__("the file is cut off, as by an unfinished download. Download or copy it again.")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor that is still in its file, so that unwanted ones cost nothing."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Array]


class Allowance:
    """The bytes that one file may put in memory, through compression, strides or repeated references."""

    def __init__(self, file_size: int) -> None:
        self._limit = min(MAX_BYTES, FREE_BYTES + MAX_EXPANSION * file_size)
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._limit:
            raise BadFile(
                f"its contents expand to more than {self._limit >> 20} MiB, the limit for a file of its "
                "size. If it is genuine, save it again uncompressed."
            )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong while `path` is parsed into a VocoderError that names it."""
    try:
        yield
    except VocoderError:
        raise
    except BadFile as error:
        raise VocoderError(f"{path}: {error.args[0]}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise VocoderError(f"{path}: {error.strerror}. Check the path and its permissions.") from None
    except Exception as error:  # zipfile, zlib, pickletools and NumPy have no common error for bad bytes
        raise VocoderError(
            f"{path}: the file is damaged ({str(error)[:200] or type(error).__name__}). "
            "Download or save it again."
        ) from error


def read_signature(path: Path) -> bytes:
    """The first bytes, which tell formats apart. Refuses the usual stand-ins for a failed download."""
    with path.open("rb") as file:
        if not file.seekable():
            raise BadFile("this is a pipe, and its content must be read more than once. Save it to a file.")
        head = file.read(64)
    if not head:
        raise BadFile("the file is empty. Download or save it again.")
    if head.startswith(_LFS_POINTER):
        raise BadFile("this is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise BadFile("this is a web page, not the file itself. Download it again from its direct link.")
    return head


def read_at(file: io.BufferedReader, position: int, size: int) -> Array:
    """[size] bytes, read straight into a new array."""
    data = np.empty(size, np.uint8)
    file.seek(position)
    if file.readinto(data.data) != size:
        raise CutOff
    return data


def read_index(read: Callable[[int], Array], size: int) -> bytes:
    """The `size` bytes that describe a file's tensors."""
    if size > MAX_INDEX_BYTES:
        raise BadFile(
            f"its index is over {MAX_INDEX_BYTES >> 20} MiB. Save the generator's state_dict alone."
        )
    return read(size).tobytes()


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 48


ZIP_SIGNATURE = b"PK\x03\x04"


def is_compressed(member: zipfile.ZipInfo) -> bool:
    return member.compress_type != zipfile.ZIP_STORED


class Archive:
    def __init__(self, file: io.BufferedReader) -> None:
        if not zipfile.is_zipfile(file):  # the directory of a zip is at its very end
            raise CutOff
        self._file = file
        self._zip = zipfile.ZipFile(file)
        self.members = {member.filename: member for member in self._zip.filelist}

    def read(self, member: zipfile.ZipInfo, start: int, size: int) -> Array:
        """[size] bytes from `start`. The caller bounds `size`, and keeps the range within the member."""
        if not is_compressed(member):  # zipfile would copy each byte twice
            return read_at(self._file, self.position(member) + start, size)
        if member.compress_type != zipfile.ZIP_DEFLATED:  # zipfile unpacks the others without a bound
            raise BadFile("the archive uses an unsupported compression method. Save it again uncompressed.")
        with self._zip.open(member) as stream:
            stream.seek(start)
            return np.frombuffer(bytearray(stream.read(size)), np.uint8, size)

    def position(self, member: zipfile.ZipInfo) -> int:
        """Where the bytes of an uncompressed member start in the file."""
        header = read_at(self._file, member.header_offset, 30).tobytes()
        signature, name_size, extra_size = struct.unpack("<4s22xHH", header)
        if signature != ZIP_SIGNATURE or member.compress_size != member.file_size:
            raise ValueError("invalid zip member")
        return int(member.header_offset + len(header) + name_size + extra_size)
