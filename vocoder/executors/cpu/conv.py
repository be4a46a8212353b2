"""Convolution as one matrix product over all taps, and what all its other forms share."""

from collections.abc import Callable, Sequence

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.cpu.kernel import (
    CACHED_VALUES,
    PACKING_ROWS,
    Kernel,
    read,
    sliding_rows,
    stretches,
    wanted,
)
from vocoder.executors.cpu.matrix import ALL, PANEL, empty_matrix
from vocoder.executors.cpu.pointwise import activate, activated
from vocoder.executors.cpu.threads import blas
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Snake, Unary

MIN_PRODUCT_ROWS = 32 * PACKING_ROWS
# With no more weights than this, repacking them for each tap costs less than gathering or tiling the input.
FEW_WEIGHTS = 8192
# NumPy broadcasts slowly over a last axis that is much shorter than this.
LONG_AXIS = 512
PRODUCTS_PER_NS = 40


def conv(node: Node, op: Conv, fast: bool = False) -> Kernel:
    """Only `fast` uses panels, so that the reference checks them."""
    taps, width, _ = op.weight.shape
    if taps > 1 and op.weight.size <= FEW_WEIGHTS:
        return _narrow_conv(node, op, fast)
    matrix = empty_matrix(taps * width, op.stencil.up, node.channels, fast=fast)
    for tap, weights in enumerate(op.weight):
        matrix.fill(slice(tap * width, (tap + 1) * width), weights)
    bias, dilation = phase_biases(node, op), op.stencil.dilation

    def multiply(x: Floats, y: Floats, channels: slice) -> None:
        gathered = np.ascontiguousarray(sliding_rows(x, len(y), 1, taps, dilation)).reshape(len(y), -1)
        matrix.multiply(gathered, y, channels)
        y += bias[:, channels].ravel()

    block = max(4 * CACHED_VALUES // (taps * width), MIN_PRODUCT_ROWS)
    return conv_kernel(node, op, multiply, op.weight.size, block, tile=1)


def _narrow_conv(node: Node, op: Conv, fast: bool) -> Kernel:
    """Each row of the product gives a `run` of steps, so as to fill a panel.

    The inputs of runs that lie far enough `apart` do not overlap, so BLAS can read them where they lie.
    """
    taps, width, columns = op.weight.shape
    dilation = op.stencil.dilation
    run = max(PANEL // columns, 1) if fast and blas().unpacked_products else 1
    banded = np.zeros((taps + run - 1, width, run, columns), np.float32)
    for step in range(run):
        banded[step : step + taps, :, step] = op.weight
    inputs, apart = len(banded) * width, -(-len(banded) // run)
    matrix = empty_matrix(inputs, 1, run * columns, fast=fast)
    matrix.fill(ALL, banded)
    tile = apart * run * dilation
    tile *= -(-LONG_AXIS // (tile * columns))
    bias = np.tile(phase_biases(node, op).ravel(), tile)

    def multiply(x: Floats, y: Floats, _: slice) -> None:
        clips = np.ascontiguousarray(_interleaved_clips(x, dilation))  # each with dilation 1
        shape = (dilation, apart, len(y) // (dilation * apart * run), inputs)
        strides = (clips.strides[0], run * clips.itemsize, apart * run * clips.itemsize, x.itemsize)
        gathered = np.ndarray(shape, x.dtype, clips, 0, strides)
        if run == 1 or dilation == 1:
            matrix.multiply(gathered, y.reshape(-1, apart, dilation, run * columns).swapaxes(0, 2), ALL)
        else:
            sums = np.empty((dilation, shape[2], apart, run * columns), np.float32)
            matrix.multiply(gathered, sums.swapaxes(1, 2), ALL)
            rows = _interleaved_clips(y, dilation)
            rows[:] = sums.reshape(dilation, -1).view(rows.dtype)
        y.reshape(-1, len(bias))[:] += bias

    block = 2 * CACHED_VALUES // max(width, columns)
    return conv_kernel(node, op, multiply, op.weight.size, block, tile)._replace(by_channels=False)


def _interleaved_clips(x: Floats, dilation: int) -> Array:
    """A [dilation, rows] view. NumPy copies rows twice as fast when it takes them for single items."""
    return x.view((np.void, x.shape[1] * x.itemsize)).reshape(-1, dilation).T


def conv_kernel(
    node: Node,
    op: Conv,
    multiply: Callable[[Floats, Floats, slice], None],
    products: float,
    block: int,
    tile: int,
) -> Kernel:
    """`multiply(x, y, channels)` fills y, a whole number of tiles of steps, with conv(x) + bias.

    A step takes `products` multiplications, and `block` steps are best done at a time.
    """
    stencil = op.stencil

    def run(inputs: Sequence[Floats], rows: range, out: Floats, channels: slice = ALL) -> None:
        steps = -(-len(stencil.steps(rows)) // tile) * tile
        x = read(inputs[0], stencil.source(rows), stencil.edge, length=steps + stencil.span - 1)
        if op.input_slope != 1:
            x = activated(Unary("leaky", op.input_slope), x)
        if steps * stencil.up == len(rows) and channels is ALL:
            y = out
            multiply(x, out.reshape(steps, -1), channels)
        else:
            phases = np.empty((steps, stencil.up * out.shape[1]), np.float32)
            multiply(x, phases, channels)
            y = wanted(phases, stencil, rows)
        if op.activation:
            _activate_in_cache(op.activation, y, channels)
        if len(inputs) > 1:
            np.add(y, read(inputs[1], rows)[:, channels], out=out)
        elif y is not out:
            out[:] = y

    return Kernel(
        run,
        block_rows=-(-block // tile) * tile * stencil.up,
        cost=2 + 3 * bool(op.activation) + products / (stencil.up * node.channels * PRODUCTS_PER_NS),
        tile_rows=tile * stencil.up,
        by_channels=True,
    )


def phase_biases(node: Node, op: Conv) -> Floats:
    """[phases, channels]"""
    return np.full((op.stencil.up, node.channels), 0 if op.bias is None else op.bias, np.float32)


def _activate_in_cache(op: Unary | Snake, y: Floats, channels: slice) -> None:
    if isinstance(op, Snake):
        op = Snake(op.alpha[channels], op.inv_beta[channels])
    for part in stretches(range(len(y)), round(y.size / (4 * CACHED_VALUES))):
        activate(op, y[part.start : part.stop], y[part.start : part.stop])
