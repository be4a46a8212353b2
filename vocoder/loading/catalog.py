"""The models known by name: the bundled `starter` and the published ones in `models/catalog.toml`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import tomli

from vocoder.common.folders import MODELS
from vocoder.formats.config import read_config
from vocoder.loading.hub import HubPlace


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    licence: str
    checkpoint_file: str
    config: dict[str, Any]  # the keys that decoding reads, in the shape of the model's own config
    config_file: str | None = None  # None if none is published with the checkpoint, and `config` serves
    megabytes: int | None = None  # of the checkpoint, where known
    repo: str | None = None  # on the Hugging Face Hub
    download_page: str | None = None  # where the authors link to the files
    folder: Path | None = None  # of a bundled model

    def local_file(self, name: str) -> Path | None:
        """Where one of the model's files is on this machine, if it is. Never uses the network."""
        if self.folder:
            return self.folder / name
        return HubPlace(self.repo).cached(name) if self.repo else None

    @property
    def files(self) -> list[str]:
        return [name for name in (self.checkpoint_file, self.config_file) if name]

    @property
    def cached(self) -> bool:
        """Whether the model loads without a download."""
        return all(map(self.local_file, self.files))


@cache
def catalog() -> Mapping[str, Entry]:
    """Every entry by name, `starter` first."""
    return {"starter": _starter(), **published()}


@cache
def published() -> Mapping[str, Entry]:
    """The entries that are not bundled."""
    tables = tomli.loads((MODELS / "catalog.toml").read_text(encoding="utf-8"))
    for name, table in tables.items():
        base = tables[table.pop("like")] if "like" in table else {}
        tables[name] = _merged(base, table)
    return {name: Entry(name, **table) for name, table in tables.items()}


def find(name: str) -> Entry | None:
    """The entry with this name or Hugging Face id. An id that several entries share names none."""
    if name == "starter":
        return _starter()
    found = [entry for entry in published().values() if name in (entry.name, entry.repo)]
    return found[0] if len(found) == 1 else None


def _starter() -> Entry:
    folder = MODELS / "starter"
    checkpoint, config = folder / "model.safetensors", folder / "config.json"
    settings = read_config(config)
    megabytes = round(checkpoint.stat().st_size / 1e6)
    return Entry(
        "starter", "BigVGAN", "MIT", checkpoint.name, settings, config.name, megabytes, folder=folder
    )


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            value = _merged(base.get(key, {}), value)
        merged[key] = None if value == "null" else value
    return merged
