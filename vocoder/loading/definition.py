"""A model before it meets a device: its architecture, and the graph that holds its weights."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.architectures.weights import Weights
from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import read_checkpoint
from vocoder.formats.config import read_config
from vocoder.graph.node import Graph
from vocoder.loading import catalog
from vocoder.loading.sources import ConfigSource, ModelFiles, locate, locate_config


@dataclass(frozen=True)
class Definition:
    name: str
    architecture: Architecture
    graph: Graph  # of primitive ops
    digest: str  # of the weights and the config

    @classmethod
    def find(cls, model: str, config: Path | None, seeded: bool) -> "Definition":
        return cls.seeded(model) if seeded else cls.read(locate(model, config))

    @classmethod
    def read(cls, files: ModelFiles) -> "Definition":
        architecture = architecture_of(files.config)
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(lambda: "-".join(files.digests))
            tensors = read_checkpoint(files.checkpoint, architecture.unused)
            graph = architecture.build(Weights(tensors, str(files.checkpoint)))
            return cls(files.name, architecture, graph, digest.result())

    @classmethod
    def seeded(cls, name: str) -> "Definition":
        """A catalog model with made-up weights. It makes noise, at the real model's speed."""
        entry = catalog.find(name)
        if entry is None:
            raise VocoderError(f"{name}: only catalog models can be seeded. `vocoder models` lists them.")
        architecture = architecture_of(entry)
        graph = architecture.build(SeededWeights())
        return cls(f"{entry.name} (seeded weights)", architecture, graph, f"seeded {entry.config}")


def architecture_of(config: ConfigSource) -> Architecture:
    """Reads the config alone, which is enough to make the model's mels and to check its input."""
    if isinstance(config, catalog.Entry):
        return read_architecture(config.config, config.name)
    return read_architecture(read_config(config), str(config))


def catalog_architectures() -> dict[str, Architecture]:
    return {name: architecture_of(entry) for name, entry in catalog.catalog().items()}


def catalog_entry(model: str) -> catalog.Entry | None:
    """As in loading, a file or folder wins over a catalog model of the same name."""
    return None if Path(model).expanduser().exists() else catalog.find(model)


def find_architecture(model: str, config: Path | None) -> Architecture:
    """A catalog model needs no download at all, and any other only its config."""
    entry = None if config else catalog_entry(model)
    return architecture_of(entry or locate_config(model, config))
