"""Mels on a pipe: little-endian float32 [frames, bands], with no header."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.formats.reading import ZIP_SIGNATURE


def read_frames(stream: BinaryIO, bands: int, most_frames: int) -> Iterator[Array]:
    """[bands, frames] of whatever has arrived, without waiting for more."""
    size, frames, held = 4 * bands, 0, b""
    while arrived := os.read(stream.fileno(), most_frames * size - len(held)):
        held += arrived
        if not frames and held.startswith((MAGIC_PREFIX, ZIP_SIGNATURE)):
            raise VocoderError(
                "stdin: this is a NumPy or PyTorch file, but `-` takes bare float32 frames. Give its path."
            )
        if count := len(held) // size:
            yield np.frombuffer(held, "<f4", count * bands).reshape(count, bands).T
            frames, held = frames + count, held[count * size :]
    if held or not frames:
        cause = f"it ends {len(held)} bytes into frame {frames}" if held else "it is empty"
        raise VocoderError(f"stdin: {cause}. Send little-endian float32 frames of {bands} bands each.")


def write_frames(stream: BinaryIO, blocks: Iterable[Floats]) -> int:
    """Sends each [bands, frames] at once. Returns the number of frames."""
    frames = 0
    for block in blocks:
        stream.write(block.astype("<f4", copy=False).tobytes("F"))
        stream.flush()
        frames += block.shape[1]
    return frames
