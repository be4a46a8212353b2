"""The kernels that filter each channel alone."""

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
from vocoder.executors.vulkan.kernels.snake import snake_parameters
from vocoder.graph.node import Node
from vocoder.graph.ops import DepthwiseConv, Filter, Unfold

CHUNK = 8  # steps, as in depthwise_conv.comp
# Long runs read and snake fewer rows twice, but a core wants this many invocations to hide memory's latency.
MAX_CHUNKS, CORE_INVOCATIONS = 3, 1024


def fir_filter(node: Node, op: Filter, target: Target) -> Kernel:
    stencil = op.stencil
    return Kernel(
        spread(target.shader("filter", node, TAPS=stencil.taps), octets(node.channels)),
        (stencil.dilation, stencil.left, stencil.up, stencil.down, stencil.trim),
        lambda: padded(op.weight, node.channels),
    )


def unfold(node: Node, op: Unfold, target: Target) -> Kernel:
    stencil = op.stencil
    launch = spread(target.shader("unfold", node), 4 * octets(node.channels))
    return Kernel(launch, (stencil.dilation, stencil.left, stencil.down))


def depthwise_conv(node: Node, op: DepthwiseConv, target: Target) -> Kernel:
    pairs, dilation = 4 * octets(node.channels), op.stencil.dilation
    shader = target.shader(
        "depthwise_conv", node, TAPS=op.stencil.taps, BEFORE=bool(op.before), AFTER=bool(op.after)
    )

    def launch(rows: int, pieces: int) -> Launch:
        chunks = run_chunks(rows * pieces * pairs, target.capabilities)
        runs = ceil_div(rows, chunks * CHUNK * dilation) * dilation
        return Launch(shader, ceil_div(runs * pairs, THREADS), (chunks,))

    def weights() -> Floats:
        snakes = [snake_parameters(snake) for snake in (op.before, op.after) if snake]
        return np.concatenate([padded(np.vstack([op.bias, op.weight]), node.channels), *snakes], axis=None)

    return Kernel(launch, (dilation,), weights)


def run_chunks(pairs: int, device: Capabilities) -> int:
    return max(1, min(pairs // (CHUNK * CORE_INVOCATIONS * device.cores), MAX_CHUNKS))
