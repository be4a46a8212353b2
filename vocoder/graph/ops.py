"""What a node can compute. Every tensor is [time, channel].

Architectures emit the primitive ops. Only the fusion rules emit the fused ones.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.graph.stencil import POINTWISE, Stencil

UnaryKind = Literal["leaky", "gelu", "tanh", "clamp", "sin", "cos", "sqr", "exp", "log", "silu", "elu"]
BinaryKind = Literal["add", "sub", "mul", "div", "min"]

MASKED = -1e30  # a score that softmax gives no weight


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    stencil: Stencil = POINTWISE  # from the first input to the output

    @property
    def products(self) -> int:
        """Multiplications per step. Only convolutions have enough to count."""
        return 0

    @property
    def input_channels(self) -> int | None:
        """What the first input must have to fit the op's weights. None if any number will do."""
        return None

    def reads(self, index: int) -> Stencil:
        """The stencil of any input."""
        return self.stencil if index == 0 else POINTWISE


@dataclass(frozen=True, eq=False)
class Input(Op):
    name: str
    integer: bool = False  # int32, which only `Lookup` and `Noise` can read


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
    """An operand may be a constant or a per-clip vector, and may have one channel that serves them all."""

    kind: BinaryKind


@dataclass(frozen=True, eq=False)
class Conv(Op):
    """activation(conv(leaky(x, input_slope)) + bias) + residual, the residual being a second input.

    Transposed convolutions and linear layers are the same op with another stencil.
    """

    weight: Floats  # [taps, in, up * out], often a strided view of the checkpoint's tensor
    bias: Floats | None = None  # [out]
    input_slope: float = 1.0  # from -1 to 1
    activation: "Unary | Snake | None" = None

    @property
    def products(self) -> int:
        return self.weight.size

    @property
    def input_channels(self) -> int:
        return int(self.weight.shape[1])

    @property
    def is_matrix(self) -> bool:
        """Whether it only multiplies each row by `weight[0]`."""
        return (
            self.stencil == POINTWISE and self.bias is None and self.input_slope == 1 and not self.activation
        )


@dataclass(frozen=True, eq=False)
class Filter(Op):
    """A convolution of each channel with itself alone."""

    weight: Floats  # [taps, up, channels or 1]

    @property
    def input_channels(self) -> int | None:
        return self.weight.shape[2] if self.weight.shape[2] > 1 else None


@dataclass(frozen=True, eq=False)
class Unfold(Op):
    """Lays the rows that each step reads side by side, as [taps * channels]. Also known as im2col."""


@dataclass(frozen=True, eq=False)
class LayerNorm(Op):
    """Normalises each row. A rule may put a per-channel filter, with its bias, in front.

    With a second input of one channel, gain and bias have a row for each value that it may hold.
    """

    gain: Floats  # [channels] or [variants, channels]
    bias: Floats
    epsilon: float
    filter_weight: Floats | None = None  # [taps, channels]
    filter_bias: Floats | None = None
    centred: bool = True  # False leaves the mean in, as an RMS norm does

    @property
    def input_channels(self) -> int:
        return int(self.gain.shape[-1])


@dataclass(frozen=True, eq=False)
class GroupNorm(Op):
    """Normalises each group of neighbouring channels over the whole clip. A rule may add the activation."""

    groups: int
    gain: Floats  # [channels]
    bias: Floats
    epsilon: float
    activation: Unary | None = None


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """The table's rows for a token in each channel. Any other value, such as -1, gives zeros."""

    table: Floats  # [codebooks, size, width]
    summed: bool  # or side by side
    ignored: int = 0  # further channels of the input, behind those that have a table

    @property
    def input_channels(self) -> int:
        return len(self.table) + self.ignored


@dataclass(frozen=True, eq=False)
class Noise(Op):
    """Standard normal values: a hash of `stream`, the two keys of its frame, and the phase.

    A rule may add two inputs, a and b. The result is then a + b * noise.
    """

    stream: int


@dataclass(frozen=True, eq=False)
class Polar(Op):
    """From each bin's real part and then its imaginary part, to its magnitude and then its phase."""


@dataclass(frozen=True, eq=False)
class Rotary(Op):
    """Turns each head's channel i with its channel i + size / 2, by the row's place in its block."""

    cos: Floats  # [stencil.period, head size / 2]
    sin: Floats


@dataclass(frozen=True, eq=False)
class Scores(Op):
    """From keys and queries: q . k * scale, in a row per query and head, and a channel per key.

    The keys are those of the query's block, or of the whole clip. One beyond the clip scores `MASKED`.
    """

    scale: float

    @property
    def heads(self) -> int:
        return self.stencil.up

    def reads(self, index: int) -> Stencil:
        return self.stencil if index == 0 else Stencil(up=self.heads)


@dataclass(frozen=True, eq=False)
class WeightedSum(Op):
    """From values, and weights that are laid out as `Scores`: each head's sum of its values."""

    heads: int

    def reads(self, index: int) -> Stencil:
        return self.stencil if index == 0 else Stencil(self.heads, down=self.heads)


@dataclass(frozen=True, eq=False)
class SlidingAttention(Op):
    """From keys, values and queries: softmax(q . k * scale) v in each head, over a causal stencil.

    Keys before the clip's start take no part. Queries and keys are turned as by `Rotary`, but inside this op,
    where only their distance counts. So no tensor depends on a row's place in its clip.
    """

    frequencies: Floats  # [head size / 2], in radians per row
    scale: float

    @property
    def head_size(self) -> int:
        return 2 * len(self.frequencies)

    def reads(self, index: int) -> Stencil:
        return self.stencil if index < 2 else POINTWISE

    def turns(self, queries: int) -> Floats:
        """[keys, (cos, sin), head size / 2] for so many neighbouring queries. Each has the scale's root."""
        angles = np.outer(np.arange(self.stencil.left + queries), self.frequencies.astype(np.float64))
        return np.asarray(np.stack([np.cos(angles), np.sin(angles)], axis=1) * self.scale**0.5, np.float32)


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
class Attention(Op):
    """softmax(q . k * scale) v over the whole clip, with one head, in memory linear in its length."""

    scale: float

    def reads(self, index: int) -> Stencil:
        return self.stencil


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
class DepthwiseConv(Op):
    """after(filter(before(x)) + bias), with a centred filter for each channel."""

    weight: Floats  # [taps, channels]
    bias: Floats  # [channels]
    before: Snake | None = None
    after: Snake | None = None


@dataclass(frozen=True, eq=False)
class Moments(Op):
    """Two rows for each frame: the mean of its rows, and the sum of their squared distances from that.

    The last frame also takes the clip's extra rows.
    """


@dataclass(frozen=True, eq=False)
class Scaling(Op):
    """From `Moments` and two per-clip vectors: a scale in row 0, and a shift in row 1.

    With them, x * scale + shift is instance_norm(x) * first vector + second vector.
    """

    norm: GroupNorm
    rate: int  # these two are of x
    extra: int

    def reads(self, index: int) -> Stencil:
        return self.stencil


@dataclass(frozen=True, eq=False)
class Modulate(Op):
    """activation(x * scale + shift), with a `Scaling` as the second input."""

    activation: Unary | Snake | None = None


@dataclass(frozen=True, eq=False)
class ScaledSum(Op):
    """The sum of two or three inputs, times `scale`."""

    scale: float
