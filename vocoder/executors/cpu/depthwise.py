"""The depthwise convolution with its bias and snakes, a block at a time within the cache."""

from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.filters import filter_rows
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.executors.cpu.pointwise import activate, activated
from vocoder.executors.cpu.rows import read
from vocoder.graph.node import Node
from vocoder.graph.ops import DepthwiseConv


def depthwise_conv(node: Node, op: DepthwiseConv) -> Kernel:
    stencil, weight = op.stencil, np.ascontiguousarray(op.weight)
    snakes = bool(op.before) + bool(op.after)

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        x = read(inputs[0], stencil.source(rows))
        filter_rows(activated(op.before, x) if op.before else x, weight, stencil.dilation, out)
        out += op.bias
        if op.after:
            activate(op.after, out, out)

    return Kernel(run, max(cached_rows(node.channels), 4 * stencil.span), cost=2 + 2.5 * snakes)
