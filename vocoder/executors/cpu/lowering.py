"""From a node to its kernel."""

from collections.abc import Callable
from typing import Any

from vocoder.executors.cpu import (
    attention,
    conv,
    filters,
    inverse_dft,
    pointwise,
    reductions,
    tokens,
    toom_cook,
)
from vocoder.executors.cpu.kernel import Kernel
from vocoder.graph import ops
from vocoder.graph.node import Node

KERNELS: dict[type[ops.Op], Callable[[Node, Any], Kernel]] = {
    ops.Unary: pointwise.unary,
    ops.Binary: pointwise.binary,
    ops.ScaledSum: pointwise.scaled_sum,
    ops.Conv: conv.conv,
    ops.DepthwiseConv: filters.depthwise_conv,
    ops.Filter: filters.fir_filter,
    ops.Unfold: filters.unfold,
    ops.LayerNorm: reductions.layer_norm,
    ops.GroupNorm: reductions.group_norm,
    ops.Lookup: tokens.lookup,
    ops.Noise: tokens.noise,
    ops.Rotary: attention.rotary,
    ops.Scores: attention.scores,
    ops.WeightedSum: attention.weighted_sum,
    ops.Attention: attention.attention,
    inverse_dft.InverseDft: inverse_dft.inverse_dft,
    ops.OverlapAdd: filters.overlap_add,
    ops.Reduce: reductions.reduce,
    ops.Softmax: reductions.softmax,
    ops.Snake: pointwise.unary,
    ops.AliasFreeSnake: filters.alias_free_snake,
}


def lower(node: Node, fast: bool) -> Kernel:
    if not (fast and isinstance(node.op, ops.Conv)):
        return KERNELS[type(node.op)](node, node.op)
    # A mel lies far from zero, and tiles would spread the rounding of that offset, which costs Vocos 5 dB.
    if not isinstance(node.inputs[0].op, ops.Input) and (size := toom_cook.best_tile(node.op)):
        return toom_cook.toom_cook_conv(node, node.op, size)
    return conv.conv(node, node.op, fast=True)
