"""Layers that take their own tensors, under the names that PyTorch's modules give them."""

import numpy as np

from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node


def conv(
    x: Node,
    weights: Weights,
    name: str,
    out: int,
    taps: int,
    dilation: int = 1,
    depthwise: bool = False,
    *,
    causal: bool = False,
    bias: bool = True,
) -> Node:
    weight = weights.kernel(name, out, 1 if depthwise else x.channels, taps)
    y = (layers.depthwise_conv if depthwise else layers.conv)(x, weight, dilation, causal=causal).named(name)
    return y + weights.take(f"{name}.bias", out) if bias else y


def linear(
    x: Node, weights: Weights, name: str, out: int, *, bias: bool = True, fp32: bool | None = None
) -> Node:
    """Stored as its input is, unless `fp32` says otherwise."""
    y = layers.linear(x, weights.kernel(name, out, x.channels)).named(name)
    y = y if fp32 is None else y.stored(fp32=fp32)
    return y + weights.take(f"{name}.bias", out) if bias else y


def causal_upsample(x: Node, weights: Weights, name: str, out: int, rate: int, size: int) -> Node:
    """A transposed convolution without its last rows, which a further input row would add to."""
    y = layers.conv_transposed(
        x, weights.kernel(name, x.channels, out, size), rate, trim=0, extend=rate - size
    )
    return y.named(name) + weights.take(f"{name}.bias", out)


def snake_beta(x: Node, weights: Weights, name: str, *shape: int) -> Node:
    """Both parameters are logarithms, of this shape."""
    beta, alpha = (np.exp(weights.take(f"{name}.{own}", *shape)).ravel() for own in ("beta", "alpha"))
    return layers.snake(x, alpha, np.reciprocal(beta + np.float32(1e-9))).named(name)


def layer_norm(x: Node, weights: Weights, name: str, epsilon: float) -> Node:
    return layers.layer_norm(x, *_gain_and_bias(x, weights, name), epsilon).named(name)


def group_norm(x: Node, weights: Weights, name: str, groups: int, epsilon: float) -> Node:
    return layers.group_norm(x, groups, *_gain_and_bias(x, weights, name), epsilon).named(name)


def _gain_and_bias(x: Node, weights: Weights, name: str) -> tuple[Floats, Floats]:
    return weights.take(f"{name}.weight", x.channels), weights.take(f"{name}.bias", x.channels)
