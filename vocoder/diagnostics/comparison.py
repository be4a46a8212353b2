"""Runs one clip down the naive and the fused path, and finds how far and where they part."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from vocoder.common.arrays import Floats, audible_snr, nmse, snr
from vocoder.diagnostics.timing import measure, once
from vocoder.errors import DeviceError, VocoderError
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.executor import Executor, PrecisionRequest
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph.node import Features, Graph, Node
from vocoder.graph.rules import fuse
from vocoder.loading.definition import Definition
from vocoder.mel.spectra import log_mel_distance
from vocoder.runtime.engine import PROMISED_SNR

FP32_SNR = 70.0


@dataclass(frozen=True)
class LayerReport:
    name: str
    op: str
    snr: float
    peak: float
    reference_peak: float


def compare_layers(
    reference: ReferenceExecutor, tested: Executor, features: Features, error: Floats
) -> list[LayerReport]:
    """Every tensor of `tested`, in the order in which it runs, on the frames around the largest error."""
    context = reference.context
    worst = int(np.nan_to_num(error, nan=np.inf).max(axis=1).argmax()) // context.output.rate
    around = max(0, worst - context.margin), worst + context.margin + context.min_frames
    excerpt = reference.graph.part(features, *around) if context.divisible else features
    expected_trace = reference.trace(reference.whole(excerpt))
    wanted = {node.identity for node in tested.graph.nodes}
    expected: dict[object, Floats] = {}
    reports = []
    for node, rows in _trace(tested, excerpt, reference.graph.frames(features)):
        if not node.inputs:
            continue
        while node.identity not in expected:  # the two run in nearly the same order, so little is held
            other, other_rows = next(expected_trace)
            if other.identity in wanted:
                expected[other.identity] = other_rows.copy()
        target = expected.pop(node.identity)
        peaks = float(np.abs(rows).max()), float(np.abs(target).max())
        reports.append(LayerReport(node.name, type(node.op).__name__, snr(target, rows), *peaks))
    return reports


def _trace(executor: Executor, excerpt: Features, frames: int) -> Iterator[tuple[Node, Floats]]:
    if isinstance(executor, CpuExecutor):
        return executor.trace(executor.whole(excerpt))
    from vocoder.executors.vulkan.executor import VulkanExecutor  # these need a Vulkan loader
    from vocoder.executors.vulkan.inspection import trace

    assert isinstance(executor, VulkanExecutor)
    return trace(executor, executor.whole(excerpt), min(frames, executor.chunk_frames))


if TYPE_CHECKING:
    from vocoder.executors.vulkan.gpu import Gpu


@dataclass(frozen=True)
class PathReport:
    path: str
    precision: str
    nmse: float
    snr: float
    limit: float
    largest_error: float
    log_mel_distance: float
    seconds: float
    dispatches: int  # in one chunk; on the CPU, ops
    fusions: dict[str, int]
    overflowed: bool
    layers: list[LayerReport]  # only for a path that failed
    audio: Floats = field(repr=False)  # [samples, channels]

    @property
    def passed(self) -> bool:
        return self.snr >= self.limit

    @property
    def first_divergence(self) -> LayerReport | None:
        return next((layer for layer in self.layers if layer.snr < self.limit), None)


def compare_paths(
    definition: Definition,
    features: Features,
    gpu: "Gpu | None",
    asked: PrecisionRequest,
    threads: int | None = None,
) -> list[PathReport]:
    """The reference first, and the fused path last."""
    fused, fusions = fuse(definition.graph)
    sample_rate = definition.architecture.takes.sample_rate
    with ExitStack() as stack:
        reference = stack.enter_context(closing(ReferenceExecutor(definition.graph, threads)))
        reference.context.output_rows(frames := definition.graph.frames(features))
        if frames > (longest := reference.context.max_frames):
            raise VocoderError(
                f"This model decodes a clip whole, and the naive reference takes {longest} frames at most, "
                f"not {frames}. Compare a shorter clip."
            )
        expected = reference.whole(features)
        seconds = once(lambda: reference.run([expected]))

        def report(path: str, executor: Executor, fired: Counter[str]) -> PathReport:
            own = executor is reference
            audio = expected.out if own else executor.run_clip(features)
            limit = FP32_SNR if executor.precision == "fp32" else PROMISED_SNR
            error, reached = np.abs(audio - expected.out), audible_snr(expected.out, audio)
            passed = own or reached >= limit
            return PathReport(
                path=path,
                precision=executor.precision,
                nmse=nmse(expected.out, audio),
                snr=reached,
                limit=limit,
                largest_error=float(error.max()),
                log_mel_distance=_log_mel_distance(expected.out, audio, sample_rate),
                seconds=seconds if own else measure(lambda: executor.run_clip(features), 0.2, least=1).median,
                dispatches=executor.dispatches(features).total(),
                fusions=dict(fired + executor.fusions),
                overflowed=not np.isfinite(audio).all(),
                layers=[] if passed else compare_layers(reference, executor, features, error),
                audio=audio,
            )

        reports = [report("naive CPU", reference, Counter())]
        if gpu is None:
            cpu = stack.enter_context(closing(CpuExecutor(fused, threads)))
            return [*reports, report("fused CPU", cpu, fusions)]
        with closing(_on_gpu(gpu, definition.graph, definition, "fp32")) as executor:
            reports.append(report("naive GPU", executor, Counter()))
        with closing(_on_gpu(gpu, fused, definition, asked)) as executor:
            return [*reports, report("fused GPU", executor, fusions)]


def _on_gpu(gpu: "Gpu", graph: Graph, definition: Definition, precision: PrecisionRequest) -> Executor:
    from vocoder.executors.vulkan.executor import VulkanExecutor  # these need a Vulkan loader
    from vocoder.runtime.probe import Probe

    if precision != "auto":
        return VulkanExecutor(graph, gpu, precision)
    try:
        return Probe(gpu, graph, definition).choose("auto").executor
    except DeviceError:  # the probe trusts no precision, and the report is to show why
        return VulkanExecutor(graph, gpu, "fp32")


def _log_mel_distance(expected: Floats, audio: Floats, sample_rate: int) -> float:
    if not (np.isfinite(audio).all() and np.isfinite(expected).all()):
        return math.inf
    return log_mel_distance(expected.mean(axis=1), audio.mean(axis=1), sample_rate, sample_rate / 2)
