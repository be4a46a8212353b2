"""The layers that architectures share, each spelled in primitive ops."""

from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.graph.node import GraphError, Node
from vocoder.graph.ops import (
    Conv,
    Filter,
    GroupNorm,
    LayerNorm,
    Lookup,
    Noise,
    OverlapAdd,
    Polar,
    Reduce,
    Rotary,
    Scores,
    SlidingAttention,
    Unfold,
    WeightedSum,
)
from vocoder.graph.stencil import POINTWISE, WHOLE_CLIP, Edge, Stencil

# BigVGAN's 2x resamplers: a 12-tap filter over a clip whose edge rows repeat.
UPSAMPLE = Stencil(taps=6, left=5, up=2, trim=5, edge="repeat")
DOWNSAMPLE = Stencil(taps=12, left=5, down=2, edge="repeat")
# The longest clip, in rows, whose attention scores all exist at once. Fusion lifts the limit.
MAX_KEYS = 4096
# Sliding attention's keys and head size, with which a workgroup fits the least shared memory of any GPU.
MAX_SLIDING_KEYS, MAX_HEAD = 512, 128
HEAD_UNIT = 32  # each half of a head is whole vectors on any CPU


def conv(x: Node, weight: Floats, dilation: int = 1, edge: Edge = "zero", causal: bool = False) -> Node:
    """A convolution that keeps the length. `weight` is [out, in, taps]."""
    channels, _, taps = weight.shape
    stencil = (Stencil.causal if causal else Stencil.centred)(taps, dilation, edge)
    return x.apply(Conv(weight.T, stencil=stencil), channels=channels)


def strided_conv(
    x: Node, weight: Floats, stride: int, padding: int, dilation: int = 1, edge: Edge = "zero"
) -> Node:
    """As PyTorch's Conv1d. `weight` is [out, in, taps]."""
    channels, _, taps = weight.shape
    stencil = Stencil(taps, dilation, left=padding, down=stride, edge=edge)
    extra = (x.extra + 2 * padding - stencil.span) // stride + 1
    unfold = Unfold(stencil=replace(stencil, grow=extra - x.extra // stride))
    return linear(x.apply(unfold, channels=taps * x.channels), weight.swapaxes(1, 2).reshape(channels, -1))


def conv_transposed(x: Node, weight: Floats, stride: int, trim: int, extend: int = 0) -> Node:
    """Upsamples by `stride`. `trim` and `extend` are PyTorch's `padding` and `output_padding`.

    `weight` is [in, out, size].
    """
    inputs, channels, size = weight.shape
    phases = _polyphase(weight.transpose(2, 0, 1), stride)
    matrix = phases.transpose(0, 2, 1, 3).reshape(len(phases), inputs, stride * channels)
    return x.apply(Conv(matrix, stencil=_transposed(size, stride, trim, extend)), channels=channels)


def depthwise_transposed(x: Node, weight: Floats, stride: int, trim: int = 0, extend: int = 0) -> Node:
    """As `conv_transposed`, of each channel alone. `weight` is [channels or 1, 1, size]."""
    return x.apply(
        Filter(_polyphase(weight[:, 0].T, stride), stencil=_transposed(weight.shape[2], stride, trim, extend))
    )


def _transposed(size: int, stride: int, trim: int, extend: int = 0) -> Stencil:
    taps = -(-size // stride)
    return Stencil(taps, left=taps - 1, up=stride, trim=trim, grow=size - stride - 2 * trim + extend)


def concatenate(*parts: Node) -> Node:
    """Along the channels, as a sum of products. That suits only tensors with few rows."""
    sizes = [part.channels for part in parts]
    places = np.split(np.eye(sum(sizes), dtype=np.float32), np.cumsum(sizes)[:-1], axis=1)
    return reduce(Node.__add__, map(linear, parts, places))


def linear(x: Node, weight: Floats) -> Node:
    """`weight` is [out, in]."""
    return conv(x, weight[:, :, None])


def depthwise_conv(x: Node, weight: Floats, dilation: int = 1, causal: bool = False) -> Node:
    """`weight` is [channels, 1, taps]."""
    stencil = (Stencil.causal if causal else Stencil.centred)(weight.shape[2], dilation)
    return x.apply(Filter(weight.T, stencil=stencil))


def lookup(tokens: Node, table: Floats, summed: bool = True, ignored: int = 0) -> Node:
    """`table` is [codebooks, size, width], and each row of `tokens` has a token or -1 for each codebook.

    A row may end in `ignored` further tokens.
    """
    codebooks, _, width = table.shape
    return tokens.apply(Lookup(table, summed, ignored), channels=width if summed else codebooks * width)


def noise(keys: Node, rate: int, stream: int) -> Node:
    """One channel of standard normal values, `rate` for each frame, hashed from the frame's two keys."""
    _require(keys.channels == 2, "Noise takes two keys for each frame.")
    return keys.apply(Noise(stream, stencil=Stencil(up=rate)), channels=1)


def layer_norm(x: Node, gain: Floats, bias: Floats, epsilon: float, choice: Node | None = None) -> Node:
    """`choice` is one channel that picks the row of a [variants, channels] gain and bias."""
    fits = (choice.fp32 and choice.channels == 1) if choice else gain.ndim == 1
    _require(fits, "A layer norm with several gains needs one fp32 channel that chooses among them.")
    return x.apply(LayerNorm(gain, bias, epsilon), *([choice] if choice else []))


def rms_norm(x: Node, gain: Floats, epsilon: float) -> Node:
    return x.apply(LayerNorm(gain, np.zeros_like(gain), epsilon, centred=False))


def group_norm(x: Node, groups: int, gain: Floats, bias: Floats, epsilon: float) -> Node:
    _require(
        x.channels % groups == 0 and len(gain) == x.channels, "The groups or gains do not fit the channels."
    )
    return x.apply(GroupNorm(groups, gain, bias, epsilon, stencil=WHOLE_CLIP))


def pad(x: Node, before: int, after: int, edge: Edge) -> Node:
    """Lengthens the clip by so many rows."""
    stencil = Stencil(left=before, grow=before + after, edge=edge)
    return x.apply(Filter(np.ones((1, 1, 1), np.float32), stencil=stencil))


def stft(x: Node, window: Floats, hop: int) -> Node:
    """Of one channel, centred as PyTorch's: each bin's real part, and then each one's imaginary part."""
    basis = np.fft.rfft(np.diag(window.astype(np.float64)), axis=0)[:, None]
    weight = np.concatenate([basis.real, basis.imag]).astype(np.float32)
    return strided_conv(x, weight, hop, len(window) // 2, edge="reflect")


def polar(spectrum: Node) -> Node:
    """From the channels of `stft` to each bin's magnitude, and then each one's phase."""
    return spectrum.apply(Polar())


def inverse_stft(real: Node, imaginary: Node, window: Floats, hop: int, trim: int) -> Node:
    """Samples from [frames, bins] spectra, less `trim` a side. The DFT is a matrix, of any size."""
    size, bins = len(window), np.arange(real.channels)
    roots = np.exp(2j * np.pi * np.arange(size) / size).astype(np.complex64)
    mirrored = np.where(2 * bins % size, 2, 1).astype(np.float32)  # all but DC and Nyquist stand for two bins
    basis = roots[np.outer(np.arange(size), bins) % size] * (window[:, None] / size * mirrored)
    frames = linear(real, basis.real) + linear(imaginary, -basis.imag)
    return frames.apply(OverlapAdd(np.square(window), stencil=_transposed(size, hop, trim)), channels=1)


def snake(x: Node, alpha: Floats, inv_beta: Floats) -> Node:
    return x + (x * alpha).unary("sin").unary("sqr") * inv_beta


def softmax(x: Node, axis: Literal["channel", "time"] = "channel", log: bool = False) -> Node:
    stencil, channels = (WHOLE_CLIP, x.channels) if axis == "time" else (POINTWISE, 1)
    shifted = x - x.apply(Reduce("max", stencil=stencil), channels=channels)
    terms = shifted.unary("exp")
    total = terms.apply(Reduce("sum", stencil=stencil), channels=channels)
    return shifted - total.unary("log") if log else terms / total


def attention(
    q: Node, k: Node, v: Node, heads: int = 1, segment: int | None = None, rotary: Floats | None = None
) -> Node:
    """Over the whole clip, or within each `segment` of rows, where `rotary` frequencies may mark positions.

    Several heads, and the halves that `rotary` turns, must each be a multiple of eight channels wide.
    """
    alike = len({(x.channels, x.rate, x.extra) for x in (q, k, v)}) == 1
    _require(
        alike and (heads == 1 or q.channels % (8 * heads) == 0), "The heads do not fit attention's inputs."
    )
    stencil = Stencil.segments(segment) if segment else WHOLE_CLIP
    if rotary is not None:
        if not (segment and 2 * len(rotary) * heads == q.channels and len(rotary) % 8 == 0):
            raise GraphError("The rotary frequencies do not fit attention's heads and segment.")
        angles = np.outer(np.arange(segment, dtype=np.float32), rotary)
        turn = Rotary(np.cos(angles), np.sin(angles), stencil=Stencil(period=segment))
        q, k = q.apply(turn), k.apply(turn)
    product = Scores((q.channels // heads) ** -0.5, stencil=replace(stencil, up=heads))
    scores = k.apply(product, q, channels=segment or MAX_KEYS).stored(fp32=True)
    return v.apply(WeightedSum(heads, stencil=stencil), softmax(scores), channels=v.channels)


def sliding_attention(q: Node, k: Node, v: Node, keys: int, frequencies: Floats, scale: float) -> Node:
    """Each row attends to so many keys, up to its own. A head has two channels for each rotary frequency."""
    op = SlidingAttention(frequencies, scale, stencil=Stencil.causal(keys))
    _require(
        len({(x.channels, x.fp32) for x in (q, k, v)}) == 1
        and q.channels % op.head_size == op.head_size % HEAD_UNIT == 0,
        "The heads do not fit attention's inputs.",
    )
    _require(
        keys <= MAX_SLIDING_KEYS and op.head_size <= MAX_HEAD, "Attention's keys or heads are too large."
    )
    return k.apply(op, v, q)


def upsample(x: Node, lowpass: Floats) -> Node:
    return x.apply(Filter(upsampling_phases(lowpass), stencil=UPSAMPLE))


def downsample(x: Node, lowpass: Floats) -> Node:
    return x.apply(Filter(lowpass.reshape(-1, 1, 1), stencil=DOWNSAMPLE))


def upsampling_phases(lowpass: Floats) -> Floats:
    """[6, 2, 1]. Doubled, because every other sample of the upsampled signal is a zero."""
    return _polyphase(2 * lowpass.reshape(-1, 1), 2)


def _polyphase(kernel: Floats, stride: int) -> Floats:
    """A transposed convolution's kernel [size, ...] as a plain one per phase: [taps, stride, ...]."""
    if missing := -len(kernel) % stride:
        kernel = np.concatenate([kernel, np.zeros((missing, *kernel.shape[1:]), np.float32)])
    return kernel.reshape(-1, stride, *kernel.shape[1:])[::-1]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise GraphError(message)
