"""Layers that take their own tensors, under the names that PyTorch's modules give them."""

from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node


def conv(
    x: Node, weights: Weights, name: str, out: int, taps: int, dilation: int = 1, depthwise: bool = False
) -> Node:
    weight = weights.kernel(name, out, 1 if depthwise else x.channels, taps)
    y = (layers.depthwise_conv if depthwise else layers.conv)(x, weight, dilation)
    return y.named(name) + weights.take(f"{name}.bias", out)


def layer_norm(x: Node, weights: Weights, name: str, epsilon: float) -> Node:
    return layers.layer_norm(x, *_gain_and_bias(x, weights, name), epsilon).named(name)


def group_norm(x: Node, weights: Weights, name: str, groups: int, epsilon: float) -> Node:
    return layers.group_norm(x, groups, *_gain_and_bias(x, weights, name), epsilon).named(name)


def _gain_and_bias(x: Node, weights: Weights, name: str) -> tuple[Floats, Floats]:
    return weights.take(f"{name}.weight", x.channels), weights.take(f"{name}.bias", x.channels)
