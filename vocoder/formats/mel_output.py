"""Writes a mel as it is made: a plain .npy, or a .npz that also holds its recipe."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.formats.atomic import atomic_output
from vocoder.mel.recipe import MelRecipe

FORMAT_VERSION = 1
METADATA_KEY = "vocoder"
_SPOOL_BYTES = 1 << 20


def write_mel(
    path: Path, blocks: Iterable[Floats], recipe: MelRecipe, *, fingerprint: str = "", overwrite: bool = False
) -> int:
    """Joins [bands, frames] blocks in the format that the suffix picks. Returns the number of frames."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz"):
        raise VocoderError(f"{path}: the suffix picks the format. End the name with .npz or .npy.")
    with atomic_output(path, overwrite) as file:
        if suffix == ".npy":
            return _write_npy(file, blocks, recipe.bands)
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


def _write_npy(file: IO[bytes], blocks: Iterable[Floats], bands: int) -> int:
    """In Fortran order, so that frames append. NumPy pads the header to let that axis grow."""

    def write_header(frames: int) -> None:
        file.seek(0)
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": True, "shape": (bands, frames)})

    write_header(0)
    frames = 0
    for block in blocks:
        file.write(block.astype("<f4", copy=False).tobytes("F"))
        frames += block.shape[1]
    write_header(frames)
    return frames
