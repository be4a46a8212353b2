"""Checks a GPU against the CPU the first time that it meets a model, and remembers the result."""

from contextlib import ExitStack, closing
from functools import cached_property
from typing import NamedTuple

from vocoder import __version__
from vocoder.common.arrays import Floats, snr
from vocoder.common.folders import read_cache, write_cache
from vocoder.errors import DeviceError
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.executor import Precision, PrecisionRequest
from vocoder.executors.vulkan.executor import VulkanExecutor
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.inspection import run_each_way
from vocoder.executors.vulkan.shader import sources_digest
from vocoder.graph.node import Graph
from vocoder.loading.definition import Definition

PROBE_FRAMES = 48
PROBE_SNR = 43.0  # dB: the promised 40, and a margin for inputs that are harder than the probe
BROKEN_SNR = 10.0  # no 16-bit type is this bad on a working driver


class Verdict(NamedTuple):
    executor: VulkanExecutor
    snr: float
    rejections: list[str]  # of faster precisions


class Probe:
    def __init__(self, gpu: Gpu, graph: Graph, definition: Definition) -> None:
        self._gpu, self._graph, self._takes = gpu, graph, definition.architecture.takes
        ours = f"{__version__} {sources_digest()}"
        self._key = f"probe {ours} {definition.digest} {len(graph.nodes)} {gpu.capabilities}"

    def choose(self, asked: PrecisionRequest) -> Verdict:
        """The fastest allowed precision that proves accurate. The caller closes its executor."""
        rejections: list[str] = []
        for precision, needed in self._candidates(asked):
            key = f"{self._key} {precision}"
            known = read_cache(key)
            with ExitStack() as stack:
                if known is None or float(known) >= needed:
                    executor = stack.enter_context(closing(VulkanExecutor(self._graph, self._gpu, precision)))
                if known is None:
                    known = str(self._measure(executor)).encode()
                    write_cache(key, known)
                if float(known) >= needed:
                    stack.pop_all()
                    return Verdict(executor, float(known), rejections)
            rejections.append(
                f"{precision} reached {float(known):.0f} dB on the probe, of {needed:.0f} needed"
            )
        raise DeviceError(f"its results are wrong ({'; '.join(rejections)})")

    def _candidates(self, asked: PrecisionRequest) -> list[tuple[Precision, float]]:
        """Precisions to try, each with the SNR that it must reach."""
        matrices = self._gpu.capabilities.matrices
        if asked != "auto":
            return [(asked, BROKEN_SNR if asked in ("fp16", "bf16") else PROBE_SNR)]
        order: list[Precision] = ["fp16", "split", "fp32"] if matrices else ["fp16", "fp32"]
        return [(precision, PROBE_SNR) for precision in order]

    def _measure(self, executor: VulkanExecutor) -> float:
        return min(snr(self._reference, output) for output in run_each_way(executor, self._features))

    @cached_property
    def _features(self) -> Floats:
        return self._takes.example_features(PROBE_FRAMES)

    @cached_property
    def _reference(self) -> Floats:
        with closing(CpuExecutor(self._graph)) as executor:
            return executor.run_clip(self._features)
