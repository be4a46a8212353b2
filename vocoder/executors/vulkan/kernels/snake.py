"""The fused snake kernels."""

import numpy as np

from vocoder.arrays import Floats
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

# Rows per invocation. Each run recomputes five rows, so it is long unless cores would stand idle.
LONG_RUN, SHORT_RUN = 8040, 8010
THREADS_PER_CORE = 512


def snake(node: Node, op: Snake, target: Target) -> Kernel:
    return Kernel(
        spread(target.shader("snake", node), octets(node.channels)), weights=lambda: _parameters(op)
    )


def alias_free_snake(node: Node, op: AliasFreeSnake, target: Target) -> Kernel:
    pairs = 4 * octets(node.channels)

    def launch(rows: int, pieces: int) -> Launch:
        busy = rows * pieces * pairs >= 27 * THREADS_PER_CORE * target.capabilities.cores
        run = LONG_RUN if busy else SHORT_RUN
        chunk, chunks, magic = run // 1000, run // 10 % 100, run % 10
        run = chunk * chunks - 5
        shader = target.shader("alias_free_snake", node, CHUNK=chunk, CHUNKS=chunks, MAGIC=magic, PAIRS=pairs)
        return Launch(shader, ceil_div(ceil_div(rows, run) * pairs, THREADS))

    return Kernel(launch, tuple(op.lowpass.tolist()), lambda: _parameters(op.snake))


def _parameters(op: Snake) -> Floats:
    """[pairs of channels, (alpha / pi, inv_beta), 2]"""
    rows = padded(np.stack([op.alpha / np.pi, op.inv_beta]), len(op.alpha))
    return rows.reshape(2, -1, 2).transpose(1, 0, 2)
