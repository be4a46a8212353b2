"""Normalisation kernels."""

import numpy as np

from vocoder.executors.vulkan.kernels.kernel import THREADS, Kernel, Target, padded, spread
from vocoder.executors.vulkan.kernels.reductions import share_row
from vocoder.graph.node import Node
from vocoder.graph.ops import LayerNorm


def layer_norm(node: Node, op: LayerNorm, target: Target) -> Kernel:
    lanes, held = share_row(node, THREADS)
    taps = 0 if op.filter_weight is None else len(op.filter_weight)
    shader = target.row_shader("layer_norm", node, TAPS=taps, LANES=lanes, HELD=held)
    rows = [part for part in (op.gain, op.bias, op.filter_bias, op.filter_weight) if part is not None]
    return Kernel(spread(shader, lanes), (op.epsilon,), lambda: padded(np.vstack(rows), node.channels))
