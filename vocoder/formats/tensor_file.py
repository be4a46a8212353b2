"""One view of NumPy, PyTorch and safetensors files: arrays by dotted name, read on demand."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from vocoder.formats.inert_pickle import Placeholder
from vocoder.formats.numpy_file import NumpyArray, list_arrays
from vocoder.formats.reading import MAX_AXES, BadFile, StoredTensor, is_count, read_signature, reading
from vocoder.formats.safetensors_file import is_safetensors, read_safetensors
from vocoder.formats.torch_file import is_torch_file, read_torch_file

MAX_ENTRIES = 500_000
MAX_DEPTH = 8
MAX_NAME = 256

Leaf = Callable[[str, object], StoredTensor | None]  # the tensor that a named value stands for, if any


# Stands for an array that we do not read. Left out, it would let a lesser array pass for the input.
PICKLED = StoredTensor((), np.dtype(object), lambda: np.empty((), object))
PICKLED_ADVICE = (
    "is a pickled list or NumPy array, but only tensors are read from PyTorch files, and plain arrays from "
    ".npz. Convert it with torch.tensor or numpy.array."
)


def only_tensors(name: str, value: object) -> StoredTensor | None:
    return value if isinstance(value, StoredTensor) else None


def tensor_or_pickled(name: str, value: object) -> StoredTensor | None:
    """Integers in a list are read too, since lengths are often saved so."""
    if name.endswith(("lengths", "lens")) and isinstance(value, list | tuple) and all(map(is_count, value)):
        return StoredTensor((len(value),), np.dtype(np.int64), lambda: np.array(value, np.int64))
    is_ndarray = isinstance(value, Placeholder) and value.name.endswith(("._reconstruct", "._frombuffer"))
    return PICKLED if is_ndarray or lists_numbers(value, least=2) else only_tensors(name, value)


def lists_numbers(value: object, least: int) -> bool:
    """Whether it is nested lists of at least that many numbers, going by the first item of each."""
    size = 1
    for depth in range(MAX_AXES):
        if not (isinstance(value, list | tuple) and value):
            return depth > 0 and size >= least and isinstance(value, int | float | np.number)
        size, value = size * len(value), value[0]
    return False


@contextmanager
def open_tensors(path: Path, expected: str, leaf: Leaf = only_tensors) -> Iterator[dict[str, StoredTensor]]:
    """The file's tensors; a bare one is named "". `expected` says what the file should be."""
    with reading(path), path.open("rb") as file:
        head = read_signature(path)
        if is_safetensors(head):
            yield flatten(read_safetensors(file), leaf)
        elif is_torch_file(head):
            yield flatten(read_torch_file(file), leaf)
        else:
            raise BadFile(f"this is not {expected}. Check that it is the right file.")


def flatten(saved: object, leaf: Leaf) -> dict[str, StoredTensor]:
    tensors = {}
    level = [("", saved)]
    entries = 0
    for _ in range(MAX_DEPTH):
        below = []
        for name, value in level:
            if isinstance(value, dict | list | tuple):
                entries += len(value)  # a container that is referred to twice counts twice
                if entries > MAX_ENTRIES:
                    raise BadFile(f"it has over {MAX_ENTRIES:,} entries. Save the state_dict alone.")
            if tensor := leaf(name, value):
                tensors[name] = tensor
            elif isinstance(value, dict | list | tuple):
                prefix = f"{name}." if name else ""
                items = value.items() if isinstance(value, dict) else enumerate(value)
                below += [((prefix + str(key)[:MAX_NAME])[:MAX_NAME], item) for key, item in items]
        level = below
    return tensors


Stored = NumpyArray | StoredTensor


@contextmanager
def open_arrays(path: Path, content: str, leaf: Leaf = tensor_or_pickled) -> Iterator[Mapping[str, Stored]]:
    """The arrays by name; a bare one is named "". `content` says what the file should hold."""
    with reading(path):
        if (arrays := list_arrays(path, read_signature(path))) is not None:
            yield arrays
        else:
            with open_tensors(path, f"{content} in a NumPy, safetensors or PyTorch file", leaf) as tensors:
                yield tensors


def could_be_tokens(stored: Stored) -> bool:
    return stored.dtype.kind in "iu" and len(stored.shape) > 0


def listed(arrays: Mapping[str, Stored]) -> str:
    shown = [
        f"{name} {'(pickled)' if s.dtype.hasobject else s.shape}" for name, s in list(arrays.items())[:8]
    ]
    return ", ".join(shown + ["..."] * (len(arrays) > len(shown))) or "(none)"
