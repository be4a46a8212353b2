"""What a report from someone else's machine must say for its figures to be understood."""

import platform
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from vocoder import __version__
from vocoder.common.cores import usable_cores
from vocoder.executors.executor import Executor

if TYPE_CHECKING:
    from vocoder.executors.vulkan.gpu import Gpu


def describe_machine(gpu: "Gpu | None", executor: Executor | None = None) -> dict[str, Any]:
    """It holds no name or serial number that would identify the machine."""
    return {
        "vocoder": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "system": platform.platform(),
        "cpu_cores": usable_cores(),
        "gpu": gpu and _describe_gpu(gpu, executor),
    }


def _describe_gpu(gpu: "Gpu", executor: Executor | None) -> dict[str, Any]:
    from vocoder.executors.vulkan.executor import VulkanExecutor  # needs a Vulkan loader

    adapter, pipelines = gpu.device.adapter, gpu.pipelines
    facts = {name: value for name, value in asdict(gpu.capabilities).items() if name != "uuid"}
    facts |= {
        "extensions": sorted(adapter.extensions),
        "memory_types": gpu.device.memory_types,
        "pipelines": len(pipelines),
        "spilling_pipelines": len(pipelines.spilling) if adapter.spill_statistic else None,
    }
    if isinstance(executor, VulkanExecutor):
        facts |= {
            "chunk_frames": executor.chunk_frames,
            "submission_flops": executor.program.submission_flops,
        }
    return facts
