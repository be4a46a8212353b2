"""The fused snake kernels."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.kernels.kernel import (
    THREADS,
    Kernel,
    Launch,
    Target,
    ceil_div,
    octets,
    padded,
    spread,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import AliasFreeSnake, Snake

CHUNK = 6  # rows, as in alias_free_snake.comp
# Chunks per run, by the pairs of values that each core gets. Long runs waste less on filling the filters;
# short ones keep every core busy.
RUN_CHUNKS = ((32_000, 7), (4_000, 4), (2_000, 2), (0, 1))


def snake(node: Node, op: Snake, target: Target) -> Kernel:
    return Kernel(
        spread(target.shader("snake", node), octets(node.channels)), weights=lambda: snake_parameters(op)
    )


def alias_free_snake(node: Node, op: AliasFreeSnake, target: Target) -> Kernel:
    pairs = 4 * octets(node.channels)
    shader = target.shader("alias_free_snake", node, PAIRS=pairs)

    def launch(rows: int, pieces: int) -> Launch:
        run = CHUNK * run_chunks(rows * pieces * pairs, target.capabilities)
        return Launch(shader, ceil_div(ceil_div(rows, run) * pairs, THREADS), (run,))

    root = np.sqrt(np.float32(2))
    scaled = Snake(op.snake.alpha * root, op.snake.inv_beta / root)
    return Kernel(launch, tuple((op.lowpass * root).tolist()), lambda: snake_parameters(scaled))


def run_chunks(pairs: int, device: Capabilities) -> int:
    return next(chunks for least, chunks in RUN_CHUNKS if pairs / device.cores >= least)


def snake_parameters(op: Snake) -> Floats:
    """[pairs of channels, (alpha / pi, inv_beta), 2]"""
    rows = padded(np.stack([op.alpha / np.pi, op.inv_beta]), len(op.alpha))
    return rows.reshape(2, -1, 2).transpose(1, 0, 2)
