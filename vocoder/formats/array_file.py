"""One view of the files that hold a model's input: NumPy, safetensors and PyTorch, whatever their suffix."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from vocoder.formats.numpy_file import NumpyArray, list_arrays
from vocoder.formats.reading import StoredTensor, read_signature, reading
from vocoder.formats.tensor_file import Leaf, only_tensors, open_tensors

Stored = NumpyArray | StoredTensor


@contextmanager
def open_arrays(path: Path, content: str, leaf: Leaf = only_tensors) -> Iterator[Mapping[str, Stored]]:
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
