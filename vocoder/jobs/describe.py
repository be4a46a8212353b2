"""A model's architecture and input, without its weights or a device."""

from pathlib import Path

from vocoder import catalog
from vocoder.architectures.architecture import Architecture
from vocoder.definition import architecture_of
from vocoder.sources import locate_config


def catalog_architectures() -> dict[str, Architecture]:
    return {name: architecture_of(entry) for name, entry in catalog.catalog().items()}


def catalog_entry(model: str) -> catalog.Entry | None:
    """As in loading, a file or folder wins over a catalog model of the same name."""
    return None if Path(model).expanduser().exists() else catalog.find(model)


def find_architecture(model: str, config: Path | None) -> Architecture:
    """A catalog model needs no download at all, and any other only its config."""
    entry = None if config else catalog_entry(model)
    return architecture_of(entry or locate_config(model, config))
