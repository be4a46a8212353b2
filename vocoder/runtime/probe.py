"""Checks a GPU against the CPU the first time that it meets a model, and remembers the result."""

from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from vocoder import __version__, cache
from vocoder.arrays import Floats, snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.executor import Precision
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.shader import sources_digest
from vocoder.graph.node import Graph
from vocoder.mel.recipe import MelRecipe
from vocoder.mel.speech import speech_like_mel

if TYPE_CHECKING:
    from vocoder.executors.vulkan.executor import VulkanExecutor

PROBE_FRAMES = 48


class Probe:
    def __init__(self, graph: Graph, recipe: MelRecipe, digest: str, capabilities: Capabilities) -> None:
        self._graph, self._recipe = graph, recipe
        self._key = f"probe {__version__} {sources_digest()} {digest} {len(graph.nodes)} {capabilities}"

    def known(self, precision: Precision) -> float | None:
        """The SNR in dB that an earlier run measured."""
        stored = cache.read(f"{self._key} {precision}")
        return None if stored is None else float(stored)

    def measure(self, executor: "VulkanExecutor") -> float:
        """The worst SNR in dB among the shaders that the executor uses at different lengths."""
        result = min(snr(self._reference, output) for output in executor.run_each_way(self._mel))
        cache.write(f"{self._key} {executor.precision}", str(result).encode())
        return result

    @cached_property
    def _mel(self) -> Floats:
        return speech_like_mel(self._recipe, PROBE_FRAMES)

    @cached_property
    def _reference(self) -> Floats:
        with closing(CpuExecutor(self._graph)) as executor:
            return executor.run_clip(self._mel)
