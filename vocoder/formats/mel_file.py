"""Our own forms of a mel: a plain .npy, a .npz that also holds the recipe, and bare frames on a pipe."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.formats.atomic import atomic_output
from vocoder.formats.numpy_file import NumpyArray
from vocoder.formats.reading import ZIP_SIGNATURE, BadFile
from vocoder.formats.tensor_file import Stored
from vocoder.mel.recipe import MelRecipe

FORMAT_VERSION = 1
METADATA_KEY = "vocoder"
MAX_METADATA_BYTES = 64 << 10
_SPOOL_BYTES = 1 << 20


def write_mel(
    path: Path,
    blocks: Iterable[Floats],
    recipe: MelRecipe,
    *,
    fingerprint: str = "",
    overwrite: bool = False,
    finished: Callable[[Path], None] = lambda content: None,
) -> int:
    """Joins [bands, frames] blocks as a .npy or, under any other suffix, a .npz.

    Returns the number of frames. A .npy holds no fingerprint, so `finished` gets it before it takes its name.
    """
    with atomic_output(path, overwrite) as file:
        if path.suffix.lower() == ".npy":
            frames = _write_npy(file, blocks, recipe.bands)
            file.flush()
            finished(Path(file.name))
            return frames
        metadata = {"version": FORMAT_VERSION, "recipe": asdict(recipe), "fingerprint": fingerprint}
        # A zip member is written front to back, and the header is only known at the end.
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(path.parent)) as spool:
            frames = _write_npy(spool, blocks, recipe.bands)
            spool.seek(0)
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open(f"{METADATA_KEY}.npy", "w") as member:
                    np.save(member, json.dumps(metadata))
                with archive.open("mel.npy", "w", force_zip64=True) as member:
                    shutil.copyfileobj(spool, member)
        return frames


def stored_recipe(arrays: Mapping[str, Stored]) -> MelRecipe | None:
    """None for a file that `write_mel` did not write as a .npz. Use it inside `reading`."""
    stored = arrays.get(METADATA_KEY)
    if not isinstance(stored, NumpyArray):
        return None
    if stored.dtype.kind != "U" or stored.size > MAX_METADATA_BYTES:
        raise ValueError("invalid metadata")
    metadata = json.loads(stored.read().item())
    if metadata["version"] != FORMAT_VERSION:
        raise BadFile(
            f"it has mel format {metadata['version']}, not {FORMAT_VERSION}. Upgrade vocoder to read it."
        )
    return MelRecipe(**metadata["recipe"])


def read_frames(stream: BinaryIO, bands: int, most_frames: int) -> Iterator[Array]:
    """[bands, frames] of whatever has arrived. The pipe carries little-endian float32 [frames, bands]."""
    size, frames, held = 4 * bands, 0, b""
    while arrived := os.read(stream.fileno(), most_frames * size - len(held)):
        held += arrived
        if not frames and held.startswith((npy.MAGIC_PREFIX, ZIP_SIGNATURE)):
            raise VocoderError(
                "stdin: this is a NumPy or PyTorch file, but `-` takes bare float32 frames. Give its path."
            )
        if count := len(held) // size:
            yield np.frombuffer(held, "<f4", count * bands).reshape(count, bands).T
            frames, held = frames + count, held[count * size :]
    if held or not frames:
        cause = f"it ends {len(held)} bytes into frame {frames}" if held else "it is empty"
        raise VocoderError(f"stdin: {cause}. Send little-endian float32 frames of {bands} bands each.")


def write_frames(stream: IO[bytes], blocks: Iterable[Floats]) -> int:
    """Sends each [bands, frames] at once, frame by frame. Returns the number of frames."""
    frames = 0
    for block in blocks:
        stream.write(block.astype("<f4", copy=False).tobytes("F"))
        stream.flush()
        frames += block.shape[1]
    return frames


def _write_npy(file: IO[bytes], blocks: Iterable[Floats], bands: int) -> int:
    """In Fortran order, so that frames append. NumPy pads the header to let that axis grow."""

    def write_header(frames: int) -> None:
        file.seek(0)
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": True, "shape": (bands, frames)})

    write_header(0)
    frames = write_frames(file, blocks)
    write_header(frames)
    return frames
