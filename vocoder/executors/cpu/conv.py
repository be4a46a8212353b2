"""Convolution as one matrix product over all taps."""

from collections.abc import Sequence

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.kernel import CACHED_VALUES, Kernel
from vocoder.executors.cpu.pointwise import activate
from vocoder.executors.cpu.rows import read, wanted, windows
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Snake, Unary

# BLAS repacks the weights on every call, which this many rows pay for.
MIN_PRODUCT_ROWS = 384
ALL = slice(None)


def conv(node: Node, op: Conv) -> Kernel:
    stencil = op.stencil
    taps, _, columns = op.weight.shape
    matrix = op.weight.reshape(-1, columns)

    def run(inputs: Sequence[Floats], rows: range, out: Floats, channels: slice = ALL) -> None:
        steps = len(stencil.steps(rows))
        x = activated_input(op, inputs[0], rows)
        gathered = np.ascontiguousarray(windows(x, steps, 1, taps, stencil.dilation)).reshape(steps, -1)
        if stencil.up == 1:
            finish(op, np.matmul(gathered, matrix[:, channels], out=out), inputs, rows, out, channels)
        else:
            finish(op, wanted(gathered @ matrix, stencil, rows), inputs, rows, out, ALL)

    return Kernel(
        run, max(4 * CACHED_VALUES // len(matrix), MIN_PRODUCT_ROWS) * stencil.up, by_channels=stencil.up == 1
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
    op: Conv, product: Floats, inputs: Sequence[Floats], rows: range, out: Floats, channels: slice
) -> None:
    """Bias, activation and residual. `product` may be `out`."""
    np.add(product, np.float32(0) if op.bias is None else op.bias[channels], out=out)
    if isinstance(op.activation, Snake):
        activate(Snake(op.activation.alpha[channels], op.activation.inv_beta[channels]), out, out)
    elif op.activation:
        activate(op.activation, out, out)
    for residual in inputs[1:]:
        out += read(residual, rows)[:, channels]
