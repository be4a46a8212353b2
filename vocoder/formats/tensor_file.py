"""One view of PyTorch and safetensors files: tensors by dotted name, read on demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import safetensors

from vocoder.formats.archive import ZIP_SIGNATURE
from vocoder.formats.reading import BadFile, CutOff, StoredTensor, read_signature, reading
from vocoder.formats.torch_file import LEGACY_SIGNATURE, read_torch_file

MAX_ENTRIES = 500_000
MAX_DEPTH = 8
MAX_NAME = 256


@contextmanager
def open_tensors(path: Path, expected: str) -> Iterator[dict[str, StoredTensor]]:
    """The file's floating-point tensors; a bare one is named "". `expected` says what the file should be."""
    with reading(path):
        head = read_signature(path)
        if head.startswith(ZIP_SIGNATURE) or LEGACY_SIGNATURE in head:
            with path.open("rb") as file:
                yield _flatten(read_torch_file(file))
        elif head[4:9] == b"\0\0\0\0{":
            with _open_safetensors(path) as tensors:
                yield _flatten(tensors)
        else:
            raise BadFile(f"this is not {expected}. Check that it is the right file.")


@contextmanager
def _open_safetensors(path: Path) -> Iterator[dict[str, StoredTensor]]:
    try:
        opened = safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        if "incomplete" in str(error).lower() or "length" in str(error).lower():
            raise CutOff from None
        raise
    with opened as file:
        views = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        yield {
            name: StoredTensor(
                tuple(view.get_shape()),
                view.get_dtype().startswith(("F", "BF")),
                partial(file.get_tensor, name),
            )
            for name, view in views.items()
        }


def _flatten(saved: object) -> dict[str, StoredTensor]:
    tensors = {}
    level = [("", saved)]
    entries = 0
    for _ in range(MAX_DEPTH):
        below = []
        for name, value in level:
            if isinstance(value, StoredTensor) and value.is_float:
                tensors[name] = value
            elif isinstance(value, dict | list | tuple):
                entries += len(value)  # a container that is referred to twice counts twice
                if entries > MAX_ENTRIES:
                    raise BadFile(f"it has over {MAX_ENTRIES:,} entries. Save the state_dict alone.")
                prefix = f"{name}." if name else ""
                items = value.items() if isinstance(value, dict) else enumerate(value)
                below += [((prefix + str(key)[:MAX_NAME])[:MAX_NAME], item) for key, item in items]
        level = below
    return tensors
