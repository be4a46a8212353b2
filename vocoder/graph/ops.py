"""What a node can compute. Every tensor is [time, channel].

Architectures emit the primitive ops. Only the fusion rules emit the fused ones.
"""

from dataclasses import dataclass
from typing import Literal

from vocoder.arrays import Floats
from vocoder.graph.stencil import POINTWISE, Stencil

UnaryKind = Literal["leaky", "gelu", "tanh", "clamp", "sin", "cos", "sqr", "exp", "log"]
BinaryKind = Literal["add", "sub", "mul", "div", "min"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """`stencil` applies to the first input. Any others are read pointwise."""

    stencil: Stencil = POINTWISE


@dataclass(frozen=True, eq=False)
class Input(Op):
    pass


@dataclass(frozen=True, eq=False)
class Constant(Op):
    value: Floats  # [channels] or [1]


@dataclass(frozen=True, eq=False)
class Unary(Op):
    """`tanh` and `clamp` (to [-1, 1]) pass infinities on, so that they cannot hide an overflow."""

    kind: UnaryKind
    slope: float = 1.0  # of `leaky` below zero


@dataclass(frozen=True, eq=False)
class Binary(Op):
    """An operand may be a constant, or have one channel that serves them all."""

    kind: BinaryKind


@dataclass(frozen=True, eq=False)
class Conv(Op):
    """activation(conv(leaky(x, input_slope)) + bias) + residual, the residual being a second input.

    Transposed convolutions and linear layers are the same op with another stencil.
    """

    weight: Floats  # [taps, in, up * out], often a strided view of the checkpoint's tensor
    bias: Floats | None = None  # [out]
    input_slope: float = 1.0
    activation: "Unary | Snake | None" = None


@dataclass(frozen=True, eq=False)
class Filter(Op):
    """A convolution of each channel with itself alone."""

    weight: Floats  # [taps, up, channels or 1]


@dataclass(frozen=True, eq=False)
class LayerNorm(Op):
    """Normalises each row. A rule may put a per-channel filter, with its bias, in front."""

    gain: Floats  # [channels]
    bias: Floats
    epsilon: float
    filter_weight: Floats | None = None  # [taps, channels]
    filter_bias: Floats | None = None


@dataclass(frozen=True, eq=False)
class OverlapAdd(Op):
    """Sums frames that start `stencil.up` samples apart, and divides by the same sum of `envelope`."""

    envelope: Floats  # [frame size]


@dataclass(frozen=True, eq=False)
class Reduce(Op):
    """Of each row, into one channel. With a whole-clip stencil: of each channel, into all its rows."""

    kind: Literal["max", "sum"]


# Fused ops


@dataclass(frozen=True, eq=False)
class Softmax(Op):
    """Along the axis that `Reduce` takes with the same stencil."""

    log: bool


@dataclass(frozen=True, eq=False)
class Snake(Op):
    """x + sin(alpha * x)^2 * inv_beta"""

    alpha: Floats  # [channels]
    inv_beta: Floats


@dataclass(frozen=True, eq=False)
class AliasFreeSnake(Op):
    """Snake at twice the rate, between an upsampler and a downsampler that share one 12-tap filter."""

    snake: Snake
    lowpass: Floats  # [12]


@dataclass(frozen=True, eq=False)
class ScaledSum(Op):
    """The sum of two or three inputs, times `scale`."""

    scale: float
