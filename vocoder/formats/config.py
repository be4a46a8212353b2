"""Reads a model's config, JSON or YAML or a part of its checkpoint, as plain data."""

import json
from pathlib import Path
from types import NoneType
from typing import Any

from vocoder.formats.reading import BadFile, read_signature, reading
from vocoder.formats.torch_file import is_torch_file, read_torch_file

MAX_CONFIG_BYTES = 256 << 10
MAX_LIST_ITEMS = 256


def read_config(path: Path) -> dict[str, Any]:
    """The settings in the file. Nothing that they name is imported or run."""
    with reading(path):
        if is_torch_file(read_signature(path)):
            if (settings := embedded_config(path)) is None:
                raise BadFile("this is a checkpoint with no config inside. Name a JSON or YAML file.")
            return settings
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise BadFile(
                f"a config is at most {MAX_CONFIG_BYTES >> 10} KiB. Check that it is the right file."
            )
        try:
            config = _parse(content.decode(json.detect_encoding(content)))
        except (ValueError, RecursionError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BadFile(
                f"this is not valid JSON or YAML ({cause}). Correct it or download it again."
            ) from None
        if not isinstance(config, dict):
            raise BadFile("it holds no named settings. Check that it is the model's config.")
        return config


def embedded_config(checkpoint: Path) -> dict[str, Any] | None:
    """The arguments of the model's constructor, which DAC's checkpoints keep in `metadata.kwargs`."""
    with reading(checkpoint), checkpoint.open("rb") as file:
        found = read_torch_file(file) if is_torch_file(file.read(64)) else None
    for key in ("metadata", "kwargs"):
        found = found.get(key) if isinstance(found, dict) else None
    if not isinstance(found, dict):
        return None
    return {str(key): _flat(value) for key, value in found.items()}


def _flat(value: object, nested: bool = False) -> object:
    """Scalars and lists of them. A pickle's nested lists can refer to each other without end."""
    if isinstance(value, (list, tuple)) and not nested:
        return [_flat(item, nested=True) for item in value[:MAX_LIST_ITEMS]]
    return value if isinstance(value, (int, float, str, NoneType)) else type(value).__name__


def _parse(text: str) -> object:
    if text.lstrip().startswith("{"):
        return json.loads(text)
    from vocoder.formats.inert_yaml import parse_yaml  # PyYAML is slow to import

    return parse_yaml(text)
