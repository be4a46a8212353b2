"""Small graphs that each exercise one GPU kernel, at sizes that fit no tile or vector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vocoder.architectures.seeded import SeededWeights
from vocoder.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.graph.ops import LayerNorm


@dataclass(frozen=True)
class Case:
    name: str
    channels: int
    frames: int
    build: Callable[[Node], Node]
    spread: float = 1.0  # of the input's values
    masked: bool = False  # a third of the input is minus infinity
    on_matrices: bool = False  # a convolution, which has more than one kernel
    always_fp32: bool = False


def values(*shape: int, spread: float = 1.0) -> Floats:
    """The same normal values for the same shape."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32) * np.float32(spread)


def weight(*shape: int) -> Floats:
    return values(*shape, spread=float(np.prod(shape[1:])) ** -0.5)


def snake(x: Node) -> Node:
    alpha, beta = np.exp(values(2, x.channels))
    return layers.snake(x, alpha, 1 / beta)


def alias_free_snake(x: Node) -> Node:
    lowpass = SeededWeights().take("filter", 12)
    return layers.downsample(snake(layers.upsample(x, lowpass)), lowpass)


def _residual_conv(x: Node) -> Node:
    return layers.conv(x.leaky(0.1), weight(x.channels, x.channels, 7), dilation=3) + values(x.channels) + x


def _reflected_conv(x: Node) -> Node:
    return layers.conv(x, weight(5, x.channels, 3), dilation=5, edge="reflect").unary("gelu")


def _transposed_conv(x: Node) -> Node:
    return layers.conv_transposed(x, weight(x.channels, 11, 7), stride=3, trim=2) + values(11)


def _conv_with_snake(x: Node) -> Node:
    return snake(_transposed_conv(x))


def _filtered_norm(x: Node) -> Node:
    gain, bias = values(2, x.channels)
    filtered = layers.depthwise_conv(x, weight(x.channels, 1, 7)) + values(x.channels)
    return filtered.apply(LayerNorm(gain, bias, 1e-6))


def _primitives(x: Node) -> Node:
    bounded = x.unary("exp").binary("min", 3.0) - x.unary("tanh") / values(x.channels)
    return (bounded + x.unary("cos") + x.unary("clamp")) * 0.3


def _inverse_stft(x: Node) -> Node:
    window = SeededWeights().take("window", 2 * x.channels - 2)
    return layers.inverse_stft(x.unary("cos"), x.unary("sin"), window, hop=11, trim=16)


CASES = (
    Case("snake", 37, 211, snake, spread=4),
    Case("snake, large angles", 37, 53, snake, spread=60),
    *(Case("alias-free snake", 13, frames, alias_free_snake, spread=2) for frames in (1, 6, 331)),
    *(Case("softmax", channels, 7, layers.softmax, spread=3) for channels in (1, 3, 257, 4099)),
    Case("softmax", 100_000, 2, layers.softmax),
    Case("softmax, large and masked", 257, 19, layers.softmax, spread=300, masked=True),
    Case("log-softmax", 257, 19, lambda x: layers.softmax(x, log=True), spread=30),
    *(Case("softmax over time", 19, frames, lambda x: layers.softmax(x, "time")) for frames in (1, 100_000)),
    Case("softmax over time, masked", 19, 331, lambda x: layers.softmax(x, "time"), spread=300, masked=True),
    Case("log-softmax over time", 19, 331, lambda x: layers.softmax(x, "time", log=True), spread=30),
    *(Case("convolution", 139, frames, _residual_conv, on_matrices=True) for frames in (1, 331)),
    Case("convolution, reflected", 21, 67, _reflected_conv, on_matrices=True),
    Case("transposed convolution", 43, 131, _transposed_conv, on_matrices=True),
    Case("convolution with snake", 43, 67, _conv_with_snake, on_matrices=True),
    Case("filter", 13, 67, lambda x: layers.upsample(x, values(12))),
    Case("layer norm", 523, 11, _filtered_norm),
    Case("primitives", 37, 67, _primitives),
    Case("inverse STFT", 22, 19, _inverse_stft, spread=50, always_fp32=True),
)
