"""Finds the generator's weights in a checkpoint."""

import hashlib
import re
from pathlib import Path

import numpy as np
import xxhash

from vocoder.common.arrays import Floats, is_float, to_float32
from vocoder.errors import VocoderError
from vocoder.formats.reading import BadFile, StoredTensor, reading
from vocoder.formats.tensor_file import open_tensors

# Top keys and name prefixes under which trainers, DataParallel and torch.compile put the generator.
_WRAPPERS = ("generator.", "state_dict.", "model_state_dict.", "model_g.", "model.", "module.", "_orig_mod.")
_TRAINING_ONLY = re.compile(r"(\w*disc\w*|\w*loss\w*|optim\w*|mpd|mrd|msd|model_d)\.")
_SMALLEST_CHECKPOINT = (
    100  # bytes, a Git LFS pointer included. SpeechBrain saves its counters as tiny .ckpt files
)


def read_checkpoint(path: Path, unused: str | None = None) -> dict[str, Floats]:
    """The generator's tensors, contiguous and in float32, under the names that its own modules give them.

    Those whose names match the pattern `unused` are not read.
    """
    with open_tensors(path, "a PyTorch or safetensors checkpoint") as tensors:
        generator = _generator({name: item for name, item in tensors.items() if is_float(item.dtype)})
        if not generator:
            raise BadFile(
                "it holds no generator weights. Use the generator's file, not the discriminator's or "
                "optimiser's; save a whole pickled model again as its state_dict."
            )
        return {
            name: np.asarray(to_float32(tensor.read()), order="C")
            for name, tensor in generator.items()
            if not (unused and re.match(unused, name))
        }


def read_tensors_under(path: Path, prefix: str) -> dict[str, Floats]:
    """Only the generator's tensors whose names begin so, by the rest of their names."""
    tensors = read_checkpoint(path, unused=f"(?!{re.escape(prefix)})")
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}


def may_hold_weights(path: Path) -> bool:
    """False for a mel or for training state. A damaged file may be the one that the user means."""
    try:
        with open_tensors(path, "a checkpoint") as tensors:
            return any(re.search(r"\.(weight|bias)", name) for name in _generator(tensors))
    except VocoderError:
        return path.stat().st_size not in range(1, _SMALLEST_CHECKPOINT)


def file_digest(path: Path) -> str:
    """The xxHash (128 bits, in hex) of the file's content."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _generator(tensors: dict[str, StoredTensor]) -> dict[str, StoredTensor]:
    for prefix in _WRAPPERS:
        inside = {
            name.removeprefix(prefix): item for name, item in tensors.items() if name.startswith(prefix)
        }
        if inside:
            return _generator(inside)
    return {name: item for name, item in tensors.items() if name and not _TRAINING_ONLY.match(name)}
