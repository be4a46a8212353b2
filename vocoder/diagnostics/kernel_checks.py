"""A driver self-test: each fused kernel and storage type against the naive chain on the CPU."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vocoder.common.arrays import Floats, from_bfloat16, nmse, to_bfloat16
from vocoder.diagnostics.kernel_cases import CASES, Case, example_inputs, values
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.executor import Precision
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse

if TYPE_CHECKING:
    from vocoder.executors.vulkan.gpu import Gpu

LIMITS = {"fp32": 1e-7, "split": 1e-7, "fp16": 5e-5, "bf16": 5e-3}  # NMSE


class Variant(NamedTuple):
    precision: Precision
    half_sums: bool = False

    def __str__(self) -> str:
        return self.precision + (", fp16 sums" if self.half_sums else "")


@dataclass(frozen=True)
class KernelCheck:
    kernel: str
    shape: str
    type: str
    nmse: float
    limit: float
    stray_bytes: int  # written outside any tensor

    @property
    def passed(self) -> bool:
        return self.nmse <= self.limit and not self.stray_bytes


STORAGE_TYPES = (Variant("fp32"), Variant("fp16"), Variant("bf16"))


def conv_variants(device: Capabilities) -> tuple[Variant, ...]:
    if not device.matrices:
        return STORAGE_TYPES
    return (*STORAGE_TYPES, Variant("split"), *[Variant("fp16", half_sums=True)] * device.matrices.half_sums)


def variants(device: Capabilities | None, case: Case) -> tuple[Variant, ...]:
    if device is None or case.always_fp32:
        return STORAGE_TYPES[:1]
    return conv_variants(device) if case.on_matrices else STORAGE_TYPES


def check_kernels(gpu: "Gpu | None") -> Iterator[KernelCheck]:
    """Without a GPU, checks the CPU's fused kernels."""
    for case in CASES:
        for variant in variants(gpu.capabilities if gpu else None, case):
            yield check_kernel(case, variant, gpu)


def check_kernel(case: Case, variant: Variant, gpu: "Gpu | None") -> KernelCheck:
    naive = Graph(case.build(graph_input(case.channels, fp32=False)))
    fused, _ = fuse(naive)
    x = example_inputs(naive, case.frames, case.spread)
    if "frames" in x:
        x["frames"] = _storable(x["frames"], variant.precision)
    if case.masked:
        x["frames"][values(case.frames, case.channels).T > 0.43] = -np.inf
    with closing(ReferenceExecutor(naive)) as cpu:
        expected = cpu.run_clip(x)

    if gpu is None:
        with closing(CpuExecutor(fused)) as cpu:
            error, stray = nmse(expected, cpu.run_clip(x)), 0
    else:
        from vocoder.executors.vulkan.executor import VulkanExecutor  # needs a Vulkan loader
        from vocoder.executors.vulkan.inspection import run_each_way, run_guarded

        with closing(VulkanExecutor(fused, gpu, variant.precision, half_sums=variant.half_sums)) as executor:
            piece = executor.whole(x)
            stray = run_guarded(executor, piece)
            error = max(nmse(expected, output) for output in (piece.out, *run_each_way(executor, x)))
    shape = f"{case.frames} x {case.channels}"
    return KernelCheck(case.name, shape, str(variant), error, LIMITS[variant.precision], stray)


def _storable(x: Floats, precision: Precision) -> Floats:
    """Rounded to the storage type, so that both sides get the same input."""
    if precision == "bf16":
        return from_bfloat16(to_bfloat16(x))
    return x.astype(np.float16).astype(np.float32) if precision == "fp16" else x
