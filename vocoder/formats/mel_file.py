"""Reads mels from NumPy, safetensors and PyTorch files, whatever their suffix."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vocoder.batches import MAX_CLIPS, clip_name
from vocoder.common.arrays import Array, Floats, is_float
from vocoder.errors import VocoderError
from vocoder.formats.mel_output import FORMAT_VERSION, METADATA_KEY
from vocoder.formats.numpy_file import NumpyArray
from vocoder.formats.reading import BadFile, reading
from vocoder.formats.tensor_file import Stored, could_be_tokens, listed, open_arrays
from vocoder.mel.intake import MelIntake, MelScale, require_floats
from vocoder.mel.layout import Layout, is_bands_first, require_frames
from vocoder.mel.recipe import MelRecipe

MAX_METADATA_BYTES = 64 << 10


@dataclass(frozen=True)
class MelClip:
    """One clip of a file. Values are converted and checked as they are read, and no file stays open."""

    name: str
    frames: int
    _read: Callable[[range], Array]
    _intake: Callable[[], MelIntake]

    def read(self) -> Floats:
        """The whole [bands, frames]."""
        return next(self.blocks(self.frames))

    def blocks(self, frames: int = 4096) -> Iterator[Floats]:
        """Consecutive [bands, frames]. For .npy and uncompressed .npz, only these are in memory."""
        intake = self._intake()
        for start in range(0, self.frames, frames):
            yield intake.accept(self._read(range(start, min(start + frames, self.frames))))


def open_mel(
    path: Path,
    recipe: MelRecipe,
    *,
    key: str | None = None,
    layout: Layout = "auto",
    mel_scale: MelScale = "auto",
) -> list[MelClip]:
    """One clip for each item of the mel's leading axes. `key` names the mel among several arrays."""
    with open_arrays(path, "a mel") as arrays:
        if metadata := _metadata(arrays):
            _require_recipe(MelRecipe(**metadata["recipe"]), recipe)
            key, layout, mel_scale = "mel", "bands-first", "as-is"  # the file says what it holds
        stored = _pick(arrays, key, recipe.bands)
        require_floats(stored.dtype, str(path))
        bands_first = is_bands_first(stored.shape, recipe.bands, layout, str(path))
        require_frames(stored.shape, str(path))
        count = math.prod(stored.shape[:-2])
        if count > MAX_CLIPS:
            raise BadFile(f"it holds over {MAX_CLIPS:,} clips. Split it into smaller files.")
        source = stored if isinstance(stored, NumpyArray) and not stored.compressed_member else stored.read()

    def read(index: tuple[int, ...], frames: range) -> Array:
        rows, columns = (range(recipe.bands), frames) if bands_first else (frames, range(recipe.bands))
        if isinstance(source, NumpyArray):
            with reading(path):
                block = source.read_matrix(index, rows, columns)
        else:
            block = source[index][rows.start : rows.stop, columns.start : columns.stop]
        return block if bands_first else block.T

    frames = stored.shape[-1 if bands_first else -2]
    names = [clip_name(str(path), number, count) for number in range(count)]
    return [
        MelClip(name, frames, partial(read, index), partial(MelIntake, recipe, mel_scale, name))
        for name, index in zip(names, np.ndindex(stored.shape[:-2]), strict=True)
    ]


def mel_shapes(path: Path) -> list[tuple[int, ...]]:
    """The shapes of the arrays that could be a mel, for suggesting a model when none was given."""
    with open_arrays(path, "a mel") as arrays:
        return [stored.shape for stored in arrays.values() if _could_be_mel(stored)]


def mel_recipe(path: Path) -> MelRecipe | None:
    """The recipe that `write_mel` stored in a .npz. None for any other mel."""
    with open_arrays(path, "a mel") as arrays:
        return MelRecipe(**metadata["recipe"]) if (metadata := _metadata(arrays)) else None


def mel_fingerprint(path: Path) -> str | None:
    """The fingerprint that `write_mel` stored in a .npz. None for any other file, or a missing one."""
    try:
        with open_arrays(path, "a mel") as arrays:
            return _metadata(arrays).get("fingerprint") or None
    except VocoderError:
        return None


def _metadata(arrays: Mapping[str, Stored]) -> dict[str, Any]:
    stored = arrays.get(METADATA_KEY)
    if not isinstance(stored, NumpyArray):
        return {}
    if stored.dtype.kind != "U" or stored.size > MAX_METADATA_BYTES:
        raise ValueError("invalid metadata")
    metadata: dict[str, Any] = json.loads(stored.read().item())
    if metadata["version"] != FORMAT_VERSION:
        raise BadFile(
            f"it has mel format {metadata['version']}, not {FORMAT_VERSION}. Upgrade vocoder to read it."
        )
    return metadata


def _require_recipe(stored: MelRecipe, wanted: MelRecipe) -> None:
    if differences := stored.differences(wanted):
        fields = "; ".join(f"{name} is {ours}, not {theirs}" for name, (ours, theirs) in differences.items())
        raise BadFile(
            f"it was made with another recipe than the model's ({fields}). "
            "Use the model that it was made for, or run `vocoder mel` with this one."
        )


def _could_be_mel(stored: Stored) -> bool:
    return is_float(stored.dtype) and len(stored.shape) >= 2


def _pick(arrays: Mapping[str, Stored], key: str | None, bands: int) -> Stored:
    matrices = {name: stored for name, stored in arrays.items() if _could_be_mel(stored)}
    if "" in arrays:  # a bare array has no name for `key` to match
        return arrays[""]
    if not matrices and (tokens := next(filter(could_be_tokens, arrays.values()), None)):
        return tokens  # to be refused as such
    if key is not None:
        if key not in matrices:
            raise BadFile(f"it has no mel named {key!r}. Pass --key with one of: {listed(matrices)}.")
        return matrices[key]
    fitting = {name: stored for name, stored in matrices.items() if bands in stored.shape[-2:]}
    if len(fitting) > 1:
        raise BadFile(f"several arrays could be the mel: {listed(fitting)}. Pick one with --key.")
    if not fitting and len(matrices) != 1:
        raise BadFile(
            f"none of its arrays is a mel of {bands} bands: {listed(arrays)}. Check the file and model."
        )
    return next(iter((fitting or matrices).values()))
