"""Byte ranges of the members of a zip archive, which PyTorch and .npz files both are."""

import io
import struct
import zipfile

import numpy as np

from vocoder.arrays import Array
from vocoder.formats.reading import BadFile, CutOff, read_at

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
