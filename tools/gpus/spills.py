"""Runs on a fake GPU: compiles models' pipelines, and fails if too much of their arithmetic spills."""

import sys
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import numpy as np
from gpus.fakes import FAKES
from gpus.tiles import noting

from vocoder.executors.vulkan import pace
from vocoder.executors.vulkan.chunks import Shape
from vocoder.executors.vulkan.executor import VulkanExecutor
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.layout import StreamLayout
from vocoder.executors.vulkan.shader import Shader
from vocoder.graph.rules import fuse
from vocoder.loading.definition import ModelSource
from vocoder.runtime.devices import open_gpu

LIMIT = 0.05  # of a model's arithmetic, in shaders that spill anywhere
LONG_CLIP = 1024  # frames


class LongClipOnly(VulkanExecutor):
    def lengths_to_compile(self) -> list[int]:
        return [LONG_CLIP]


def flops_by_shader(executor: VulkanExecutor, frames: int) -> Counter[Shader]:
    program, flops = executor.program, Counter[Shader]()
    for one_pass in program.passes(list(program.kernels), Shape(frames, frames, 1), program.layout(frames)):
        for _, dispatch in one_pass:
            flops[dispatch.launch.shader] += dispatch.flops
    return flops


def check(gpu: Gpu, device: str, model: str, every_length: bool) -> bool:
    graph, passed = fuse(ModelSource(model).seeded().graph)[0], True
    # Without matrices there is no `split`, and fp32 is what takes its place.
    for precision in ("fp16", "split" if gpu.capabilities.matrices else "fp32"):
        work = pace.estimated_flops(gpu.capabilities, bool(gpu.capabilities.matrices))
        kind = VulkanExecutor if every_length else LongClipOnly
        with closing(kind(graph, gpu, precision, submission_flops=work)) as executor:
            flops = flops_by_shader(executor, min(LONG_CLIP, max(executor.shaders_by_length)))
            if every_length and executor.context.divisible:
                shape, program = Shape(16, 16, 64, streamed=True), executor.program
                levels = program.work(program.levels, shape, StreamLayout(program.lowered, 16, 64))
                gpu.pipelines.compile(d.launch.shader for level in levels for own in level for _, d in own)
        spilling = [shader for shader in flops if shader in gpu.pipelines.spilling]
        share = sum(flops[shader] for shader in spilling) / flops.total()
        print(f"{device:11} {model:33} {precision:5} {share:6.1%} of the arithmetic spills", flush=True)
        if share >= LIMIT:
            passed = False
            for shader in spilling:
                print(f"    {flops[shader] / flops.total():.1%} in {shader.module} {dict(shader.constants)}")
    return passed


def main(device: str, lengths: str, *models: str) -> bool:
    # Nothing executes here, so the weights are left out and the order within a fragment is made up.
    with closing(open_gpu("vulkan")) as gpu, patch("vocoder.executors.vulkan.program.upload_weights"):
        if not gpu.device.adapter.spill_statistic:
            raise SystemExit(f"{gpu.description} does not report spills.")
        if matrices := gpu.capabilities.matrices:
            order = np.tile(np.arange(matrices.k * matrices.n), FAKES[device].fragment_copies)
            gpu.fragment_order = order.reshape(matrices.subgroup, -1)
        with noting(device):
            results = [check(gpu, device, model, lengths == "all") for model in models]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
