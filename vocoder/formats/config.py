"""Reads a model's config, JSON or YAML, as plain data."""

import json
from pathlib import Path
from typing import Any

from vocoder.formats.reading import BadFile, read_signature, reading

MAX_CONFIG_BYTES = 256 << 10


def read_config(path: Path) -> dict[str, Any]:
    """The settings in the file. Nothing that they name is imported or run."""
    with reading(path):
        read_signature(path)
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


def _parse(text: str) -> object:
    if text.lstrip().startswith("{"):
        return json.loads(text)
    from vocoder.formats.inert_yaml import parse_yaml  # PyYAML is slow to import

    return parse_yaml(text)
