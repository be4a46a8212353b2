"""WAV headers and sample bytes.

libsndfile cannot write WAV to a pipe, and must be told before the first sample whether a file is RF64.
"""

import re
import struct
from dataclasses import dataclass
from typing import BinaryIO, Literal

import numpy as np
import xxhash

from vocoder.common.arrays import Array

Subtype = Literal["pcm16", "pcm24", "float"]
BITS = {"pcm16": 16, "pcm24": 24, "float": 32}

MAX_RIFF_BYTES = 0xFFFF_FFFE
_UNKNOWN_SIZE = 0xFFFF_FFFF
# The chunks of `file_header`, in its order. An editor that keeps the comment writes them in another.
OWN_HEADER = re.compile(
    rb"R(?:IFF|F64).{4}WAVE(?:JUNK|ds64).{32}fmt .{20,22}LIST.{4}INFOICMT.{4}vocoder:(\w+)\0\0?"
    rb"(?:xxh3.{4}(?P<checksum>.{8}))?data(?P<size>.{4})",
    re.DOTALL,
)


@dataclass(frozen=True)
class AudioFormat:
    sample_rate: int
    channels: int = 1
    subtype: Subtype = "pcm16"

    @property
    def frame_bytes(self) -> int:
        return self.channels * BITS[self.subtype] // 8


def file_header(form: AudioFormat, data_bytes: int, comment: str, checksum: bytes = bytes(8)) -> bytes:
    """Everything before the samples. Its length does not depend on `data_bytes`, so it can be rewritten."""
    chunks = _format_chunk(form)
    if comment:
        chunks += _chunk(b"LIST", b"INFO" + _chunk(b"ICMT", comment.encode() + b"\0")) + _chunk(
            b"xxh3", checksum
        )
    spare = _chunk(b"JUNK", bytes(28))  # becomes RF64's table of 64-bit sizes (EBU Tech 3306)
    riff_bytes = 4 + len(spare) + len(chunks) + 8 + data_bytes + data_bytes % 2
    if riff_bytes <= MAX_RIFF_BYTES:
        return _header(b"RIFF", riff_bytes, spare + chunks, data_bytes)
    sizes = _chunk(b"ds64", struct.pack("<QQQI", riff_bytes, data_bytes, data_bytes // form.frame_bytes, 0))
    return _header(b"RF64", _UNKNOWN_SIZE, sizes + chunks, _UNKNOWN_SIZE)


def is_whole(file: BinaryIO) -> bool:
    """Whether a file with our header has all its samples. Before version 0.3, files had no checksum."""
    header = OWN_HEADER.match(file.read(256))
    assert header
    left = int.from_bytes(header[0][28:36] if header[0].startswith(b"RF64") else header["size"], "little")
    file.seek(header.end())
    checksum = xxhash.xxh3_64()
    while left and (block := file.read(min(left, 1 << 20))):
        checksum.update(block)
        left -= len(block)
    return not left and header["checksum"] in (None, checksum.digest())


def stream_header(form: AudioFormat) -> bytes:
    """A header with the largest sizes, which players take to mean "until the pipe closes"."""
    return _header(b"RIFF", _UNKNOWN_SIZE, _format_chunk(form), _UNKNOWN_SIZE)


def sample_bytes(samples: Array, subtype: Subtype) -> bytes:
    """Little-endian bytes of int16, float32, or 24-bit samples in the high bits of int32."""
    little = np.ascontiguousarray(samples, samples.dtype.newbyteorder("<"))
    return (little.view(np.uint8).reshape(-1, 4)[:, 1:] if subtype == "pcm24" else little).tobytes()


def _format_chunk(form: AudioFormat) -> bytes:
    tag, extension = (3, bytes(2)) if form.subtype == "float" else (1, b"")
    rate, size = form.sample_rate, form.frame_bytes
    fields = struct.pack("<HHIIHH", tag, form.channels, rate, rate * size, size, BITS[form.subtype])
    return _chunk(b"fmt ", fields + extension)


def _header(kind: bytes, riff_bytes: int, chunks: bytes, data_bytes: int) -> bytes:
    return (
        struct.pack("<4sI4s", kind, riff_bytes, b"WAVE") + chunks + struct.pack("<4sI", b"data", data_bytes)
    )


def _chunk(name: bytes, content: bytes) -> bytes:
    content += bytes(len(content) % 2)
    return struct.pack("<4sI", name, len(content)) + content
