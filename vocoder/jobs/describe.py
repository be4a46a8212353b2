"""A model's architecture and recipe, without its weights or a device."""

from pathlib import Path

from vocoder import catalog
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.formats.config import read_config
from vocoder.sources import locate_config


def catalog_architectures() -> dict[str, Architecture]:
    return {name: read_architecture(entry.config, name) for name, entry in catalog.catalog().items()}


def catalog_entry(model: str) -> catalog.Entry | None:
    """As in loading, a file or folder wins over a catalog model of the same name."""
    return None if Path(model).expanduser().exists() else catalog.find(model)


def find_architecture(model: str, config: Path | None) -> Architecture:
    """A catalog model needs no download at all, and any other only its config."""
    if not config and (entry := catalog_entry(model)):
        return read_architecture(entry.config, entry.name)
    path = locate_config(model, config)
    return read_architecture(read_config(path), str(path))
