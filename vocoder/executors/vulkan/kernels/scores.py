"""Attention step by step, with all its scores in a tensor: for large windows, and for the naive path."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import MASKED, Rotary, Scores, WeightedSum


def rotary(node: Node, op: Rotary, target: Target) -> Kernel:
    period, half = op.cos.shape
    return Kernel(
        spread(target.shader("rotary", node), octets(node.channels)),
        (period, half // 8),
        lambda: rotary_angles(op),
    )


def rotary_angles(op: Rotary) -> Floats:
    return np.stack([op.cos, op.sin], axis=1, dtype=np.float32)


def scores(node: Node, op: Scores, target: Target) -> Kernel:
    queries = node.inputs[1]
    shader = target.shader("scores", node, QUERY_TYPE=target.storage(queries))
    return Kernel(spread(shader, octets(node.channels)), (op.heads, float(op.scale), MASKED, queries))


def weighted_sum(node: Node, op: WeightedSum, target: Target) -> Kernel:
    shares = node.inputs[1]
    assert shares.wide
    shader = target.shader("weighted_sum", node)
    return Kernel(spread(shader, octets(node.channels)), (op.heads, shares.channels, shares))
