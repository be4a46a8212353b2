"""Kernels that treat each channel alone: snakes, filters and the overlap-add."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.kernels.kernel import (
    THREADS,
    Kernel,
    Launch,
    Target,
    ceil_div,
    padded,
    spread,
    vec8s,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import AliasFreeSnake, DepthwiseConv, Filter, OverlapAdd, Snake, Unfold

UNROLLED = 6  # rows, as in alias_free_snake.comp
# The rows that an invocation makes, for the least pairs of values that each core then gets.
# A long run wastes less on filling the filters, and a short one keeps every core busy.
RUN_ROWS = ((32_000, 7 * UNROLLED), (4_000, 4 * UNROLLED), (2_000, 2 * UNROLLED), (0, UNROLLED))
DEPTHWISE_RUN = 8  # rows that an invocation makes, as in depthwise_conv.comp


def snake(node: Node, op: Snake, target: Target) -> Kernel:
    return Kernel(
        spread(target.shader("snake", node), vec8s(node.channels)), weights=lambda: snake_parameters(op)
    )


def alias_free_snake(node: Node, op: AliasFreeSnake, target: Target) -> Kernel:
    pairs = 4 * vec8s(node.channels)
    shader = target.shader("alias_free_snake", node, PAIRS=pairs)

    def launch(rows: int, pieces: int) -> Launch:
        run = run_rows(rows * pieces * pairs, target.capabilities)
        return Launch(shader, ceil_div(ceil_div(rows, run) * pairs, THREADS), (run,))

    root = np.sqrt(np.float32(2))
    scaled = Snake(op.snake.alpha * root, op.snake.inv_beta / root)
    return Kernel(launch, tuple((op.lowpass * root).tolist()), lambda: snake_parameters(scaled))


def run_rows(pairs: int, device: Capabilities) -> int:
    return next(rows for least, rows in RUN_ROWS if pairs / device.cores >= least)


def snake_parameters(op: Snake) -> Floats:
    """[pairs of channels, (alpha / pi, inv_beta), 2]"""
    rows = padded(np.stack([op.alpha / np.pi, op.inv_beta]), len(op.alpha))
    return rows.reshape(2, -1, 2).transpose(1, 0, 2)


def fir_filter(node: Node, op: Filter, target: Target) -> Kernel:
    stencil = op.stencil
    return Kernel(
        spread(target.shader("filter", node, TAPS=stencil.taps), vec8s(node.channels)),
        (stencil.dilation, stencil.left, stencil.up, stencil.down, stencil.trim),
        lambda: padded(op.weight, node.channels),
    )


def unfold(node: Node, op: Unfold, target: Target) -> Kernel:
    stencil = op.stencil
    launch = spread(target.shader("unfold", node), 4 * vec8s(node.channels))
    return Kernel(launch, (stencil.dilation, stencil.left, stencil.down))


def depthwise_conv(node: Node, op: DepthwiseConv, target: Target) -> Kernel:
    pairs, dilation = 4 * vec8s(node.channels), op.stencil.dilation
    shader = target.shader(
        "depthwise_conv", node, TAPS=op.stencil.taps, BEFORE=bool(op.before), AFTER=bool(op.after)
    )

    def launch(rows: int, pieces: int) -> Launch:
        runs = ceil_div(rows, DEPTHWISE_RUN * dilation) * dilation
        return Launch(shader, ceil_div(runs * pairs, THREADS))

    def weights() -> Floats:
        snakes = [snake_parameters(snake) for snake in (op.before, op.after) if snake]
        return np.concatenate([padded(np.vstack([op.bias, op.weight]), node.channels), *snakes], axis=None)

    return Kernel(launch, (dilation,), weights)


def overlap_add(node: Node, op: OverlapAdd, target: Target) -> Kernel:
    launch = spread(target.shader("overlap_add", node), 1)
    return Kernel(launch, (op.stencil.up, op.stencil.trim), lambda: padded(op.envelope, len(op.envelope)))
