"""Normalisation kernels."""

from collections.abc import Sequence

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.filters import filtered
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.executors.cpu.rows import read
from vocoder.graph.node import Node
from vocoder.graph.ops import LayerNorm


def layer_norm(node: Node, op: LayerNorm) -> Kernel:
    weight = None if op.filter_weight is None else np.ascontiguousarray(op.filter_weight[:, None])

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        if weight is None or op.filter_bias is None:
            x = read(inputs[0], rows)
        else:
            x = filtered(inputs[0], weight, op.stencil, rows) + op.filter_bias
        np.subtract(x, x.mean(axis=1, keepdims=True), out=out)
        out *= (np.vecdot(out, out)[:, None] / node.channels + op.epsilon) ** -0.5
        out *= op.gain
        out += op.bias

    return Kernel(run, 2 * cached_rows(node.channels))
