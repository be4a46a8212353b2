"""Finds where inside a model two paths part."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vocoder.common.arrays import Floats, snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.executor import Executor
from vocoder.graph.node import Features, Node


@dataclass(frozen=True)
class LayerReport:
    name: str
    op: str
    snr: float
    peak: float
    reference_peak: float


def compare_layers(
    reference: CpuExecutor, tested: Executor, features: Features, error: Floats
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
    return trace(executor, executor.whole(excerpt), min(frames, executor.window_frames))
