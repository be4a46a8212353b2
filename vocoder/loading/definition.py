"""A model before it meets a device: its architecture, and the graph that holds its weights."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.architectures.weights import WRONG_CONFIG, Weights
from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import read_checkpoint, read_tensors_under, tensors_digest
from vocoder.formats.config import read_config
from vocoder.graph.node import Graph
from vocoder.loading import catalog
from vocoder.loading.sources import ModelFiles, NoCheckpoint, find_config, locate

if TYPE_CHECKING:
    from vocoder.loading.onnx_model import OnnxModel


@dataclass(frozen=True)
class Definition:
    name: str
    architecture: Architecture
    graph: Graph  # of primitive ops
    digest: str  # of the weights and the settings
    checkpoint: Path | None = None  # None for weights that were never in a file

    @classmethod
    def of(
        cls, name: str, architecture: Architecture, tensors: dict[str, Floats], misfit: str = WRONG_CONFIG
    ) -> "Definition":
        """For weights in memory, which it takes over. `misfit` is as in `Weights`."""
        digest = f"{tensors_digest(tensors)} {architecture.summary()} {architecture.takes}"
        return cls(name, architecture, architecture.build(Weights(tensors, name, misfit)), digest)


@dataclass(frozen=True)
class ModelSource:
    """A model as its user names it. Each property reads or downloads only what it needs."""

    model: str | os.PathLike[str] | Mapping[str, Any]
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def files(self) -> ModelFiles:
        assert not isinstance(self.model, Mapping)
        return locate(self.model, self.config)

    @cached_property
    def architecture(self) -> Architecture:
        if not isinstance(self.model, Mapping):
            source = self.files.config
        elif self.config is None:
            raise VocoderError(
                "A state dict needs a config. Pass a dict, a file or a catalog name as config=."
            )
        else:
            source = find_config(self.config)
        if isinstance(source, catalog.Entry):
            return read_architecture(source.config, source.name, self.settings)
        if isinstance(source, Mapping):
            architecture = read_architecture(source, "the config", self.settings)
        elif source.suffix == ".onnx":
            return self._onnx.architecture(self.settings)
        else:
            architecture = read_architecture(read_config(source), str(source), self.settings)
        with suppress(NoCheckpoint):
            architecture.check_recipe(
                lambda prefix: {} if self._is_onnx else read_tensors_under(self._saved, prefix)
            )
        return architecture

    @property
    def entry(self) -> catalog.Entry | None:
        """As in loading, a file or folder wins over a catalog model of the same name."""
        return None if Path(name := str(self.model)).expanduser().exists() else catalog.find(name)

    @property
    def digests(self) -> tuple[str, ...]:
        return (*self.files.digests, *([str(sorted(self.settings.items()))] if self.settings else []))

    def describe(self) -> Architecture:
        """As `architecture`, but a catalog model needs no download."""
        entry = None if self.config else self.entry
        return read_architecture(entry.config, entry.name, self.settings) if entry else self.architecture

    def define(self) -> Definition:
        architecture, saved = self.architecture, self._saved
        if not isinstance(saved, Path):
            return Definition.of("state dict", architecture, read_checkpoint(saved, architecture.unused))
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(lambda: "-".join(self.digests))
            if self._is_onnx:
                graph = self._onnx.proven_graph(architecture)
            else:
                graph = architecture.build(Weights(read_checkpoint(saved, architecture.unused), str(saved)))
            return Definition(self.files.name, architecture, graph, digest.result(), saved)

    @property
    def _saved(self) -> Path | Mapping[str, Any]:
        return self.model if isinstance(self.model, Mapping) else self.files.checkpoint

    @property
    def _is_onnx(self) -> bool:
        return isinstance(self._saved, Path) and self._saved.suffix == ".onnx"

    @cached_property
    def _onnx(self) -> "OnnxModel":
        from vocoder.loading.onnx_model import OnnxModel  # needs the `onnx` extra

        return OnnxModel(self.files.checkpoint)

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
