"""Kernels that treat each channel alone along time, and the layer norm that may follow one."""

import numpy as np

from vocoder.executors.vulkan.kernels.kernel import THREADS, Kernel, Target, ceil_div, octets, padded, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import Filter, LayerNorm


def fir_filter(node: Node, op: Filter, target: Target) -> Kernel:
    stencil = op.stencil
    return Kernel(
        spread(target.shader("filter", node), octets(node.channels)),
        (stencil.taps, stencil.left, stencil.up, stencil.down, stencil.trim),
        lambda: padded(op.weight, node.channels),
    )


def layer_norm(node: Node, op: LayerNorm, target: Target) -> Kernel:
    width = octets(node.channels)
    lanes = min(1 << (ceil_div(width, 2) - 1).bit_length(), THREADS)
    taps = 0 if op.filter_weight is None else len(op.filter_weight)
    shader = target.shader("layer_norm", node, TAPS=taps, LANES=lanes, HELD=ceil_div(width, lanes))
    rows = [part for part in (op.gain, op.bias, op.filter_bias, op.filter_weight) if part is not None]
    return Kernel(spread(shader, lanes), (op.epsilon,), lambda: padded(np.vstack(rows), node.channels))
