"""How much work goes into one submission, so that none comes near the 2 s after which a GPU is reset."""

import timeit
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from vocoder.common.folders import cached_number
from vocoder.executors.executor import Executor
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.shader import sources_digest
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input

SUBMISSION_SECONDS = 0.1
FLOPS_PER_CORE = 4e9  # takes about that long on the slowest cores
MATRIX_GAIN = 8
ENOUGH_SECONDS = 0.02  # a run this long is not dominated by its launch

Start = Callable[[Graph, int], Executor]  # makes an executor with so many FLOPs in a submission


def estimated_flops(device: Capabilities, on_matrices: bool) -> int:
    return int(device.cores * FLOPS_PER_CORE * (MATRIX_GAIN if on_matrices else 1))


def submission_flops(device: Capabilities, on_matrices: bool, start: Start) -> int:
    """A card that tells its core count is judged by that. Any other GPU is timed, once."""
    estimate = estimated_flops(device, on_matrices)
    if device.kind == "software" or (device.kind == "discrete" and not device.cores_guessed):
        return estimate
    key = f"speed {sources_digest()} {device} {on_matrices}"
    return int(SUBMISSION_SECONDS * cached_number(key, partial(_flops_per_second, start, estimate)))


def _flops_per_second(start: Start, estimate: int) -> float:
    """Of a stack of wide convolutions, on clips that grow from a length that no GPU needs long for."""
    x = graph_input(8, fp32=False)
    for outputs in (*[256] * 9, 8):
        x = layers.conv(x, np.full((outputs, x.channels, 7), 1 / (7 * x.channels), np.float32))
    graph = Graph(x)
    with closing(start(graph, estimate)) as executor:
        for frames in (16, 64, 256, 1024, 4096):
            run = partial(executor.run_clip, np.ones((8, frames), np.float32))
            if (seconds := min(timeit.repeat(run, number=1, repeat=3))) > ENOUGH_SECONDS:
                break
    return frames * sum(node.frame_flops for node in graph.nodes) / seconds
