"""From a node to its kernel."""

from collections.abc import Callable
from typing import Any

from vocoder.executors.vulkan.kernels import (
    attention,
    conv,
    conv_chain,
    filters,
    norms,
    pointwise,
    polar_fft,
    reductions,
    scores,
    snake,
    tokens,
    transfer,
    window_attention,
)
from vocoder.executors.vulkan.kernels.kernel import Kernel, Target
from vocoder.executors.vulkan.kernels.routine import Routine
from vocoder.graph import ops
from vocoder.graph.node import Node

KERNELS: dict[type[ops.Op], Callable[[Node, Any, Target], Kernel | Routine]] = {
    ops.Input: transfer.load_input,
    transfer.StoreOutput: transfer.store_output,
    ops.OverlapAdd: transfer.overlap_add,
    transfer.OverlapAddToHost: transfer.overlap_add,
    ops.Unary: pointwise.unary,
    ops.Binary: pointwise.binary,
    ops.ScaledSum: pointwise.scaled_sum,
    ops.Conv: conv.conv,
    conv.FusedConv: conv.conv,
    conv_chain.ConvChain: conv_chain.conv_chain,
    polar_fft.PolarFft: polar_fft.polar_fft,
    ops.Filter: filters.fir_filter,
    ops.Unfold: filters.unfold,
    ops.LayerNorm: norms.layer_norm,
    ops.GroupNorm: norms.group_norm,
    ops.DepthwiseConv: filters.depthwise_conv,
    ops.Lookup: tokens.lookup,
    ops.Noise: tokens.noise,
    ops.Rotary: scores.rotary,
    ops.Scores: scores.scores,
    ops.WeightedSum: scores.weighted_sum,
    ops.Attention: attention.attention,
    window_attention.WindowAttention: window_attention.window_attention,
    ops.Reduce: reductions.softmax,
    ops.Softmax: reductions.softmax,
    ops.Snake: snake.snake,
    ops.AliasFreeSnake: snake.alias_free_snake,
}


def lower(node: Node, target: Target) -> Kernel | Routine:
    return KERNELS[type(node.op)](node, node.op, target)
