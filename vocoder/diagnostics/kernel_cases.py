"""Small graphs that each exercise one GPU kernel, at sizes that fit no tile or vector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vocoder.architectures.seeded import SeededWeights
from vocoder.common.arrays import Array, Floats
from vocoder.graph import layers
from vocoder.graph.node import Graph, Node, token_input, vector_input


@dataclass(frozen=True)
class Case:
    name: str
    channels: int
    frames: int
    build: Callable[[Node], Node]
    spread: float = 1.0  # of the input's values
    masked: bool = False  # a third of the input is minus infinity
    on_matrices: bool = False  # on the convolution, which has more than one kernel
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


def _strided_conv(x: Node) -> Node:
    return layers.strided_conv(layers.upsample(x, values(12)), weight(11, x.channels, 5), stride=2, padding=1)


def _transposed_conv(x: Node) -> Node:
    return layers.conv_transposed(x, weight(x.channels, 11, 7), stride=3, trim=2) + values(11)


def _conv_with_snake(x: Node) -> Node:
    return snake(_transposed_conv(snake(x)))


def _residual_then_snake(x: Node) -> Node:
    return snake(layers.linear(x, weight(x.channels, x.channels)) + values(x.channels) + x)


def leaky_unit(x: Node, taps: int, dilation: int) -> Node:
    first, second = values(2, x.channels, x.channels, taps, spread=(x.channels * taps) ** -0.5)
    y = layers.conv(x.leaky(0.1), first, dilation) + values(x.channels)
    return layers.conv(y.leaky(0.2), second) + values(x.channels) + x


def snake_unit(x: Node, depthwise: bool = False) -> Node:
    inputs, filter_ = (1, layers.depthwise_conv) if depthwise else (x.channels, layers.conv)
    y = filter_(_gentle_snake(x, 0), weight(x.channels, inputs, 7), dilation=3) + values(x.channels)
    return layers.linear(_gentle_snake(y, 1), weight(x.channels, x.channels)) + x


def _wide_units(x: Node) -> Node:
    """Too wide for a workgroup."""
    x = layers.conv_transposed(x, weight(203, x.channels, 4).swapaxes(0, 1), stride=2, trim=1)
    return snake_unit(snake_unit(x))


def _gentle_snake(x: Node, which: int) -> Node:
    """One of two. A steep one would amplify the rounding in whatever comes before it."""
    return layers.snake(x, *np.exp(values(2, 2, x.channels, spread=0.3)[which]))


def _mean_to_audio(x: Node) -> Node:
    mean = (x + x.unary("sin") + x.unary("cos")) * (1 / 3)
    return layers.conv(mean.leaky(0.1), weight(1, x.channels, 7)).unary("tanh")


def _filtered_norm(x: Node) -> Node:
    gain, bias = values(2, x.channels)
    filtered = layers.depthwise_conv(x, weight(x.channels, 1, 7)) + values(x.channels)
    return layers.layer_norm(filtered, gain, bias, 1e-6)


def _adaptive_norm(x: Node) -> Node:
    gain, bias = values(2, 3, x.channels)
    choice = layers.lookup(token_input(1), np.arange(3, dtype=np.float32).reshape(1, 3, 1))
    filtered = layers.depthwise_conv(x, weight(x.channels, 1, 7)) + values(x.channels)
    return layers.layer_norm(filtered, gain, bias, 1e-6, choice)


def _group_norm(x: Node, groups: int) -> Node:
    gain, bias = values(2, x.channels)
    return layers.group_norm(x, groups, gain, bias, 1e-6).unary("silu")


def _modulated_conv(x: Node) -> Node:
    y = layers.conv(_gentle_snake(_adaptive_instance_norm(x), 0), weight(21, 21, 7), dilation=3)
    return layers.conv(_normalised(y, "second style").leaky(0.2), weight(21, 21, 3)) + y


def _adaptive_instance_norm(x: Node) -> Node:
    return _normalised(layers.pad(layers.depthwise_transposed(x, values(1, 1, 3), stride=3), 1, 0, "reflect"))


def _normalised(x: Node, name: str = "style") -> Node:
    style = vector_input(5, name)
    gain, shift = (layers.linear(style, part) for part in values(2, x.channels, 5, spread=0.4))
    own_gain, own_bias = values(2, x.channels)
    return layers.group_norm(x, x.channels, own_gain, own_bias, 1e-5) * gain + shift


def _depthwise_conv(x: Node) -> Node:
    return layers.depthwise_conv(x, weight(x.channels, 1, 7), dilation=9) + values(x.channels)


def _snaked_depthwise_conv(x: Node) -> Node:
    return _gentle_snake(_depthwise_conv(_gentle_snake(x, 0)), 1)


def _lookup(width: int, summed: bool) -> Node:
    return layers.lookup(token_input(9), values(9, 5, width), summed).stored(fp32=False)


def _noise(rate: int) -> Node:
    return layers.noise(token_input(2), rate, stream=3).stored(fp32=False)


def _conditioned(x: Node) -> Node:
    return x * layers.linear(vector_input(5, "speaker"), weight(x.channels, 5)).unary("sin")


def _added_noise(x: Node) -> Node:
    return x + x.unary("sin") * _noise(1)


def _gated_noise(x: Node) -> Node:
    noise = _noise(1)
    return x + layers.linear(x, weight(x.channels, x.channels)) * noise


def _attention(x: Node, heads: int = 1, segment: int | None = None) -> Node:
    rotary = np.abs(values(x.channels // heads // 2)) if segment else None
    return layers.attention(x, x.unary("sin"), x.unary("cos") * x, heads, segment, rotary)


def sliding_attention(x: Node, keys: int, head: int) -> Node:
    frequencies = np.abs(values(head // 2))
    return layers.sliding_attention(x, x.unary("sin"), x.unary("elu"), keys, frequencies, head**-0.5)


def _primitives(x: Node) -> Node:
    bounded = x.unary("exp").binary("min", 3.0) - x.unary("tanh") / values(x.channels)
    return (bounded + x.unary("cos") + x.unary("clamp")) * 0.3


def _inverse_stft(x: Node) -> Node:
    window = SeededWeights().take("window", 2 * x.channels - 2)
    magnitude = x.unary("sqr").binary("min", 100.0)
    return layers.inverse_stft(
        magnitude * x.unary("cos"), magnitude * x.unary("sin"), window, hop=11, trim=16
    )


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
    Case("strided convolution", 5, 131, _strided_conv, on_matrices=True),
    Case("transposed convolution", 43, 131, _transposed_conv, on_matrices=True),
    Case("convolution between snakes", 43, 67, _conv_with_snake, on_matrices=True),
    Case("convolution with residual, then snake", 43, 67, _residual_then_snake, on_matrices=True),
    Case("convolution of a mean, to audio", 21, 331, _mean_to_audio, on_matrices=True),
    Case("convolution times noise", 21, 67, _gated_noise, on_matrices=True),
    *(Case("residual unit", 27, frames, lambda x: leaky_unit(x, 7, 3)) for frames in (1, 523)),
    Case("residual unit, undilated", 43, 131, lambda x: leaky_unit(x, 3, 1)),
    Case("residual unit with snakes", 43, 331, snake_unit),
    Case("residual units, wide", 19, 23, _wide_units, on_matrices=True),
    Case("residual unit, depthwise", 27, 331, lambda x: _gentle_snake(snake_unit(x, depthwise=True), 0)),
    Case("filter", 13, 67, lambda x: layers.upsample(x, values(12))),
    Case("layer norm", 523, 11, _filtered_norm),
    Case("layer norm, adaptive", 43, 19, _adaptive_norm),
    Case("RMS norm", 43, 19, lambda x: layers.rms_norm(x, values(43), 1e-5)),
    *(Case("group norm", 72, frames, lambda x: _group_norm(x, 3), spread=3) for frames in (1, 1031)),
    Case("group norm, groups within vec8s", 21, 331, lambda x: _group_norm(x, 7)),
    Case("adaptive norm", 21, 3, lambda x: _adaptive_instance_norm(x).leaky(0.2), spread=3),
    Case("adaptive norm with a snake", 21, 331, lambda x: _gentle_snake(_adaptive_instance_norm(x), 0)),
    Case("adaptive norm before a convolution", 21, 31, _modulated_conv),
    Case("magnitudes and phases", 22, 67, layers.polar),
    Case("filter, dilated", 13, 67, lambda x: layers.depthwise_conv(x, weight(13, 1, 7), dilation=3)),
    Case("depthwise convolution", 13, 67, _depthwise_conv),
    *(Case("depthwise convolution with snakes", 37, frames, _snaked_depthwise_conv) for frames in (1, 331)),
    # Many of these tokens lie outside their tables.
    Case("lookup, summed", 11, 67, lambda x: _lookup(21, True)),
    Case("lookup, side by side", 11, 67, lambda x: _lookup(3, False)),
    Case("noise", 9, 67, lambda x: _noise(13)),
    Case("added noise", 21, 67, _added_noise),
    *(Case("attention", 43, frames, _attention, on_matrices=True) for frames in (1, 331)),
    Case("attention, in segments", 48, 67, lambda x: _attention(x, heads=3, segment=12)),
    Case("attention, in large segments", 16, 131, lambda x: _attention(x, segment=130)),
    Case("attention, several heads", 24, 19, lambda x: _attention(x, heads=3)),
    *(Case("sliding attention", 192, frames, lambda x: sliding_attention(x, 131, 96)) for frames in (1, 211)),
    Case("per-clip vector", 21, 67, _conditioned),
    Case("primitives", 37, 67, _primitives),
    # No FFT takes the last of these sizes.
    *(Case("inverse STFT", bins, 19, _inverse_stft, spread=50, always_fp32=True) for bins in (22, 661, 38)),
    Case("inverse STFT, then more", 22, 19, lambda x: _inverse_stft(x).unary("clamp"), always_fp32=True),
)


def example_inputs(graph: Graph, frames: int, spread: float = 1.0) -> dict[str, Array]:
    """Normal values for each input. Integers spread wider, and some are negative."""
    return {
        name: values(x.channels, frames, spread=4).round().astype(np.int32)
        if x.is_integer
        else values(x.channels, x.rows(frames), spread=spread)
        for name, x in graph.inputs.items()
    }
