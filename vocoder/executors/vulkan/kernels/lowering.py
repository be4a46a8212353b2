"""From a node to its kernel."""

from collections.abc import Callable
from typing import Any

from vocoder.executors.vulkan.kernels import (
    attention,
    conv,
    filters,
    pointwise,
    polar_fft,
    reductions,
    residual_unit,
    transfer,
)
from vocoder.executors.vulkan.kernels.kernel import Kernel, Routine, Target
from vocoder.graph import ops
from vocoder.graph.node import Node

KERNELS: dict[type[ops.Op], Callable[[Node, Any, Target], Kernel | Routine]] = {
    ops.Input: transfer.load_input,
    transfer.StoreOutput: transfer.store_output,
    ops.OverlapAdd: filters.overlap_add,
    ops.Unary: pointwise.unary,
    ops.Binary: pointwise.binary,
    ops.Polar: pointwise.polar,
    ops.ScaledSum: pointwise.scaled_sum,
    ops.Conv: conv.conv,
    conv.FusedConv: conv.conv,
    residual_unit.ResidualUnit: residual_unit.residual_unit,
    polar_fft.PolarFft: polar_fft.polar_fft,
    ops.Filter: filters.fir_filter,
    ops.Unfold: filters.unfold,
    ops.LayerNorm: reductions.layer_norm,
    ops.GroupNorm: reductions.group_norm,
    ops.Moments: reductions.moments,
    ops.Scaling: reductions.scaling,
    ops.Modulate: pointwise.modulate,
    ops.DepthwiseConv: filters.depthwise_conv,
    ops.Lookup: transfer.lookup,
    ops.Noise: transfer.noise,
    ops.Rotary: attention.rotary,
    ops.Scores: attention.scores,
    ops.WeightedSum: attention.weighted_sum,
    ops.Attention: attention.attention,
    ops.SlidingAttention: attention.sliding_attention,
    ops.Reduce: reductions.softmax,
    ops.Softmax: reductions.softmax,
    ops.Snake: filters.snake,
    ops.AliasFreeSnake: filters.alias_free_snake,
}


def lower(node: Node, target: Target) -> Kernel | Routine:
    return KERNELS[type(node.op)](node, node.op, target)
