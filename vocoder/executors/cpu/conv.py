"""Convolution as one matrix product over all taps."""

from collections.abc import Sequence

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.kernel import CACHED_VALUES, Kernel
from vocoder.executors.cpu.pointwise import activate
from vocoder.executors.cpu.rows import read, stretches, wanted, windows
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Snake, Unary

# BLAS repacks the weights on every call, which this many rows pay for.
MIN_PRODUCT_ROWS = 512
PRODUCTS_PER_NS = 40
ALL = slice(None)


def conv(node: Node, op: Conv) -> Kernel:
    stencil = op.stencil
    taps, _, columns = op.weight.shape
    matrix = np.ascontiguousarray(op.weight).reshape(-1, columns)  # the order that BLAS packs fastest

    def run(inputs: Sequence[Floats], rows: range, out: Floats, channels: slice = ALL) -> None:
        steps = len(stencil.steps(rows))
        x = activated_input(op, inputs[0], rows)
        gathered = np.ascontiguousarray(windows(x, steps, 1, taps, stencil.dilation)).reshape(steps, -1)
        if stencil.up == 1:
            np.matmul(gathered, matrix[:, channels], out=out)
        else:
            out[:] = wanted(gathered @ matrix, stencil, rows)
        finish(op, op.bias, inputs, rows, out, channels)

    return Kernel(
        run,
        max(4 * CACHED_VALUES // len(matrix), MIN_PRODUCT_ROWS) * stencil.up,
        cost=1 + len(matrix) / PRODUCTS_PER_NS,
        by_channels=stencil.up == 1,
    )


def activated_input(op: Conv, clip: Floats, rows: range, length: int = 0) -> Floats:
    """The rows that the convolution reads, then zeros up to `length`."""
    x = read(clip, op.stencil.source(rows), op.stencil.edge, length)
    if op.input_slope == 1:
        return x
    result = np.empty_like(x)
    activate(Unary("leaky", op.input_slope), x, result)
    return result


def finish(
    op: Conv, bias: Floats | None, inputs: Sequence[Floats], rows: range, out: Floats, channels: slice
) -> None:
    """Bias, activation and residual, on as many rows at a time as the cache holds."""
    activation = op.activation
    if isinstance(activation, Snake):
        activation = Snake(activation.alpha[channels], activation.inv_beta[channels])
    count = round(out.size / CACHED_VALUES) if activation else 1
    for part in stretches(range(len(out)), count):
        y = out[part.start : part.stop]
        if bias is not None:
            y += bias[channels]
        if activation:
            activate(activation, y, y)
        for residual in inputs[1:]:
            y += read(residual, rows[part.start : part.stop])[:, channels]
