"""A model before it meets a device: its architecture, and the graph that holds its weights."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.architectures.weights import Weights
from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import read_checkpoint, read_tensors_under
from vocoder.formats.config import read_config
from vocoder.graph.node import Graph
from vocoder.loading import catalog
from vocoder.loading.sources import ModelFiles, NoCheckpoint, locate


@dataclass(frozen=True)
class Definition:
    name: str
    architecture: Architecture
    graph: Graph  # of primitive ops
    digest: str  # of the weights and the settings
    checkpoint: Path | None = None  # None for seeded weights


@dataclass(frozen=True)
class ModelSource:
    """A model as its user names it. Each property reads or downloads only what it needs."""

    model: str | os.PathLike[str]
    config: str | os.PathLike[str] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def files(self) -> ModelFiles:
        return locate(self.model, self.config)

    @cached_property
    def architecture(self) -> Architecture:
        source = self.files.config
        if isinstance(source, catalog.Entry):
            return read_architecture(source.config, source.name, self.settings)
        architecture = read_architecture(read_config(source), str(source), self.settings)
        with suppress(NoCheckpoint):
            architecture.check_recipe(lambda prefix: read_tensors_under(self.files.checkpoint, prefix))
        return architecture

    @property
    def entry(self) -> catalog.Entry | None:
        """As in loading, a file or folder wins over a catalog model of the same name."""
        return None if Path(self.model).expanduser().exists() else catalog.find(str(self.model))

    @property
    def digests(self) -> tuple[str, ...]:
        return (*self.files.digests, *([str(sorted(self.settings.items()))] if self.settings else []))

    def describe(self) -> Architecture:
        """As `architecture`, but a catalog model needs no download."""
        entry = None if self.config else self.entry
        return read_architecture(entry.config, entry.name, self.settings) if entry else self.architecture

    def define(self) -> Definition:
        architecture, checkpoint = self.architecture, self.files.checkpoint
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(lambda: "-".join(self.digests))
            tensors = read_checkpoint(checkpoint, architecture.unused)
            graph = architecture.build(Weights(tensors, str(checkpoint)))
            return Definition(self.files.name, architecture, graph, digest.result(), checkpoint)

    def seeded(self) -> Definition:
        """A catalog model with made-up weights. It makes noise, at the real model's speed."""
        entry = catalog.find(str(self.model))
        if entry is None:
            raise VocoderError(
                f"{self.model}: only catalog models can be seeded. `vocoder models` lists them."
            )
        architecture = read_architecture(entry.config, entry.name, self.settings)
        digest = f"seeded {entry.config} {self.settings}"
        return Definition(
            f"{entry.name} (seeded weights)", architecture, architecture.build(SeededWeights()), digest
        )


def catalog_architectures() -> dict[str, Architecture]:
    return {name: read_architecture(entry.config, name) for name, entry in catalog.catalog().items()}
