"""Fusions that only a GPU gains from, where each saves a barrier and a trip through memory."""

from dataclasses import replace
from functools import partial

import numpy as np

from vocoder.executors.vulkan.kernels.conv import FusedConv
from vocoder.executors.vulkan.kernels.conv_chain import ConvChain
from vocoder.executors.vulkan.kernels.kernel import F16, Target
from vocoder.executors.vulkan.kernels.polar_fft import PolarFft, radices
from vocoder.executors.vulkan.kernels.tiles import chain_pays
from vocoder.executors.vulkan.kernels.transfer import StoreOutput
from vocoder.executors.vulkan.kernels.window_attention import WindowAttention
from vocoder.graph.dft import dft_window
from vocoder.graph.node import Node
from vocoder.graph.ops import (
    Constant,
    Conv,
    DepthwiseConv,
    Noise,
    Rotary,
    ScaledSum,
    Scores,
    Snake,
    Softmax,
    WeightedSum,
)
from vocoder.graph.patterns import Rule, parameter, tensor
from vocoder.graph.stencil import Stencil

# Every tile of columns repeats the work on its input, so wider layers leave that to a kernel of its own.
MAX_SNAKE_COLUMNS = 128
MAX_SUM_COLUMNS = 192


def rules(target: Target) -> list[Rule]:
    """Each needs an op that another rule has made, so none fires on the naive path."""
    x, residual, phase = tensor("x"), tensor("residual"), tensor("phase")
    magnitude = x.binary("min", parameter("limit")).named("magnitude")
    real, imaginary = magnitude * phase.unary("cos"), magnitude * phase.unary("sin")
    snake = x.into(Snake, "snake")
    firsts = snake.into(Conv, "first"), x.into(Conv, "first"), x.into(DepthwiseConv, "first")
    sums = x.into(ScaledSum, "total", tensor("b")), x.into(ScaledSum, "total", tensor("b"), tensor("c"))
    totals = x.into(Conv, "total"), x.into(Conv, "total", residual)
    units = (
        total.into(Snake, "snake").into(Conv, "first").into(Conv, None, tensor("total")) for total in totals
    )
    scores = tensor("k").into(Rotary, "keys").into(Scores, "scores", tensor("q").into(Rotary, "queries"))
    attention = x.into(WeightedSum, None, scores.into(Softmax, "shares"))
    return [
        # First, because it would overlook what the others put into its convolutions.
        Rule("polar FFT", real.into(Conv, None, imaginary.into(Conv, "sines")), partial(_polar_fft, target)),
        Rule("residual snake", x.into(Conv, "total", residual).into(Snake), _residual_snake),
        *(Rule("conv chain", first.into(Conv, None, residual), partial(_chain, target)) for first in firsts),
        Rule("input snake", snake.into(Conv), _input_snake),
        *(Rule("kept residual", unit, _kept_residual) for unit in units),
        Rule("noise gate", tensor("keys").into(Noise, None, residual, x.into(Conv, "depth")), _noise_gate),
        Rule("conv to host", x.into(Conv, "last").into(StoreOutput), partial(_conv_to_host, target)),
        *(Rule("input sum", total.into(Conv), partial(_input_sum, target)) for total in sums),
        Rule("window attention", attention, partial(_window_attention, target), mixed_storage=True),
    ]


def _residual_snake(root: Node, x: Node, residual: Node, total: Node) -> Node | None:
    op = _conv(total)
    assert isinstance(root.op, Snake)
    return None if op.activation else replace(total, op=replace(op, activation=root.op, residual_first=True))


def _chain(
    target: Target, root: Node, x: Node, first: Node, residual: Node, snake: Node | None = None
) -> Node | None:
    front, second = first.op, _conv(root)
    assert isinstance(front, (Conv, DepthwiseConv))
    slope, before, between = (
        (front.input_slope, snake and snake.op, front.activation)
        if isinstance(front, Conv)
        else (1, front.before, front.after)
    )
    taps, dilation, second_taps = front.stencil.taps, front.stencil.dilation, second.stencil.taps
    if not (
        (target.storage(x), target.storage(root), target.half_sums) == (F16, F16, False)
        and target.matrices_for(F16)
        and x.channels == first.channels == root.channels
        and (front.stencil, second.stencil) == (Stencil.centred(taps, dilation), Stencil.centred(second_taps))
        and second_taps % 2 == taps % 2 == 1
        and second_taps <= taps
        and second.input_slope == 1
        and not isinstance(second, ConvChain)
        and (before is None or slope == 1)
        and (isinstance(between, Snake) or (between and between.kind == "leaky" and abs(between.slope) <= 1))
    ):
        return None
    op = ConvChain.of(
        second,
        stencil=front.stencil if second_taps == 1 else Stencil.centred(front.stencil.span + second_taps - 1),
        input_slope=slope,
        before=before,
        first_weight=front.weight,
        first_bias=np.zeros(x.channels, np.float32) if front.bias is None else front.bias,
        first_dilation=dilation,
        between=between,
    )
    return replace(root, op=op, inputs=(x, residual)) if chain_pays(op.layer, target.capabilities) else None


def _input_snake(root: Node, x: Node, snake: Node) -> Node | None:
    op = _conv(root)
    assert isinstance(snake.op, Snake)
    if op.input_slope != 1 or op.weight.shape[2] > MAX_SNAKE_COLUMNS:
        return None
    return replace(root, op=replace(op, before=snake.op), inputs=(x,))


def _kept_residual(root: Node, total: Node, snake: Node, first: Node, **_: Node) -> Node | None:
    """A unit's first snake joins the convolution before it, which then stores its sum both ways."""
    op = _conv(total)
    assert isinstance(snake.op, Snake)
    if op.activation or isinstance(op, ConvChain):
        return None
    op = replace(op, activation=snake.op, residual_first=True, keeps=True)
    both = replace(total, op=op, identity=snake.identity)
    inputs = replace(first, inputs=(both,)), both
    return replace(root, op=replace(_conv(root), residual_kept=True), inputs=inputs)


def _noise_gate(root: Node, keys: Node, residual: Node, x: Node, depth: Node) -> Node | None:
    """The noise itself becomes a tensor of one channel, which is made early and waits for no barrier."""
    op = _conv(depth)
    if op.activation:
        return None
    noise = replace(root, inputs=(keys,), channels=1, wide=True, identity=None)
    return replace(depth, op=replace(op, gated=True), inputs=(x, residual, noise))


def _polar_fft(
    target: Target, root: Node, x: Node, limit: Node, phase: Node, sines: Node, **_: Node
) -> Node | None:
    assert isinstance(limit.op, Constant)
    alike = (x.channels, x.wide) == (phase.channels, phase.wide) and limit.channels == 1
    window, passes = dft_window(root, sines), radices(root.channels, target.capabilities)
    if not alike or window is None or passes is None:
        return None
    return replace(root, op=PolarFft(float(limit.op.value[0]), window, passes), inputs=(x, phase))


def _conv_to_host(target: Target, root: Node, x: Node, last: Node) -> Node | None:
    """Only the matrix kernel writes neighbouring rows together, as the bus needs."""
    op = _conv(last)
    if not (op.activation and last.channels == op.stencil.up == 1 and target.matrices_for(target.storage(x))):
        return None
    return replace(last, op=replace(op, to_host=True))


def _input_sum(target: Target, root: Node, total: Node, **terms: Node) -> Node | None:
    op, storage = _conv(root), target.storage(total)
    assert isinstance(total.op, ScaledSum)
    suits = storage == F16 and target.matrices_for(storage) and op.stencil.edge == "zero"
    if not suits or op.weight.shape[2] > MAX_SUM_COLUMNS:
        return None
    return replace(root, op=replace(op, terms=len(terms), terms_scale=total.op.scale), inputs=total.inputs)


def _window_attention(
    target: Target,
    root: Node,
    x: Node,
    q: Node,
    k: Node,
    queries: Node,
    keys: Node,
    scores: Node,
    shares: Node,
) -> Node | None:
    assert isinstance(keys.op, Rotary) and isinstance(scores.op, Scores) and isinstance(shares.op, Softmax)
    op = WindowAttention(keys.op, scores.op.scale, stencil=root.op.stencil)
    suits = (
        queries.op is keys.op
        and not (shares.op.log or shares.op.stencil.whole_clip)
        and x.wide == q.wide == k.wide
        and op.shared_bytes <= target.capabilities.max_shared
    )
    return replace(root, op=op, inputs=(x, q, k)) if suits else None


def _conv(node: Node) -> FusedConv:
    assert isinstance(node.op, Conv)
    return node.op if isinstance(node.op, FusedConv) else FusedConv.of(node.op)
