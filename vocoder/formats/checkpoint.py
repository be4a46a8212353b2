"""Finds the generator's weights in a checkpoint."""

import json
import re
from collections import ChainMap
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from vocoder.common.arrays import Floats, as_array, is_float, to_float32
from vocoder.errors import VocoderError
from vocoder.formats.reading import BadFile, StoredTensor, reading
from vocoder.formats.tensor_file import flatten, open_tensors

# Top keys and name prefixes under which trainers, DataParallel and torch.compile put the generator.
_WRAPPERS = ("generator.", "state_dict.", "model_state_dict.", "model_g.", "model.", "module.", "_orig_mod.")
_TRAINING_ONLY = re.compile(r"(\w*disc\w*|\w*loss\w*|optim\w*|mpd|mrd|msd|model_d)\.")
# A layer that only a generator has. What comes before it in a name is the generator's place in a larger
# model.
_OWN_LAYER = re.compile(
    r"(|.*?\.)((res)?blocks\.0\.convs1?|backbone\.embed|decoder\.model\.0|decoder\.block\.0\.conv_t1)\."
)
_STYLED_DECODER = re.compile(r"(|.*?\.)asr_res\.0\.")  # StyleTTS 2's has layers in front of its generator
# In bytes. SpeechBrain saves its counters as smaller .ckpt files, and even a Git LFS pointer is larger.
_SMALLEST_CHECKPOINT = 100
INDEX_SUFFIX = ".index.json"

T = TypeVar("T")


def read_checkpoint(saved: Path | Mapping[str, Any], unused: str | None = None) -> dict[str, Floats]:
    """The generator's tensors, contiguous and in float32, under the names that its own modules give them.

    `saved` is a file or a state dict. Tensors whose names match the pattern `unused` are not read.
    """
    with ExitStack() as stack:
        if isinstance(saved, Path):
            stack.enter_context(reading(saved))
            opened = (open_tensors(path, "a PyTorch or safetensors checkpoint") for path in shards(saved))
            tensors = dict(ChainMap(*map(stack.enter_context, opened)))
        else:
            stack.enter_context(reading(Path("the state dict")))
            tensors = flatten(dict(saved), _copied)
        generator = generator_among({name: item for name, item in tensors.items() if is_float(item.dtype)})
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


def read_tensors_under(saved: Path | Mapping[str, Any], prefix: str) -> dict[str, Floats]:
    """Only the generator's tensors whose names begin so, by the rest of their names."""
    tensors = read_checkpoint(saved, unused=f"(?!{re.escape(prefix)})")
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}


def shards(path: Path) -> list[Path]:
    """The files that hold the tensors: those that an index lists, or else the file itself."""
    if not path.name.endswith(INDEX_SUFFIX):
        return [path]
    with reading(path):
        names = set(json.loads(path.read_bytes())["weight_map"].values())
        if any(Path(name).name != name for name in names):
            raise BadFile("it lists files outside its own folder. Check where it came from.")
        return [path.parent / name for name in sorted(names)]


def may_hold_weights(path: Path) -> bool:
    """False for a mel or for training state. A damaged file may be the one that the user means."""
    try:
        if path.name.endswith((INDEX_SUFFIX, ".onnx")):
            return True
        with open_tensors(path, "a checkpoint") as tensors:
            return any(re.search(r"\.(weight|bias)", name) for name in generator_among(tensors))
    except VocoderError:
        return path.stat().st_size not in range(1, _SMALLEST_CHECKPOINT)


def file_digest(path: Path) -> str:
    """The xxHash (128 bits, in hex) of the file's content, or of all that an index lists."""
    digest = xxhash.xxh3_128()
    for part in shards(path):
        with reading(part), part.open("rb") as file:
            while block := file.read(1 << 18):
                digest.update(block)
    return digest.hexdigest()


def tensors_digest(tensors: Mapping[str, Floats]) -> str:
    digest = xxhash.xxh3_128(repr([(name, tensor.shape) for name, tensor in tensors.items()]).encode())
    for tensor in tensors.values():
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()


def generator_among(tensors: Mapping[str, T]) -> dict[str, T]:
    """The generator's part of a checkpoint, without the prefix that it lies under."""
    if styled := next(filter(None, map(_STYLED_DECODER.match, tensors)), None):
        return {x.removeprefix(styled[1]): item for x, item in tensors.items() if x.startswith(styled[1])}
    homes = sorted({found[1] for found in map(_OWN_LAYER.match, tensors) if found})
    if len(homes) == 1 and homes[0]:
        prefix: str | None = homes[0]
    else:
        wrappers = (prefix for prefix in _WRAPPERS if not homes or any(x.startswith(prefix) for x in homes))
        prefix = next((prefix for prefix in wrappers if any(x.startswith(prefix) for x in tensors)), None)
    if prefix:
        return generator_among(
            {x[len(prefix) :]: item for x, item in tensors.items() if x.startswith(prefix)}
        )
    if len(homes) > 1 and homes[0]:
        raise BadFile(
            f"it holds several generators, under {', '.join(homes)}. Save the one to use as a state dict."
        )
    return {name: item for name, item in tensors.items() if name and not _TRAINING_ONLY.match(name)}


def _copied(name: str, value: object) -> StoredTensor | None:
    """A copy, since the caller may go on to train or change its own tensors."""
    if not getattr(value, "shape", None):
        return None
    array = as_array(value, name)
    return StoredTensor(array.shape, array.dtype, array.copy)
