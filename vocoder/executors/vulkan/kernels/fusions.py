"""Fusions that only a GPU gains from, where each saves a barrier and a trip through memory."""

from dataclasses import replace
from functools import partial

import numpy as np

from vocoder.executors.vulkan.kernels.conv import FusedConv
from vocoder.executors.vulkan.kernels.kernel import BF16, F16, Target
from vocoder.executors.vulkan.kernels.polar_fft import PolarFft, radices
from vocoder.executors.vulkan.kernels.residual_unit import ResidualUnit
from vocoder.executors.vulkan.kernels.tiling import unit_pays
from vocoder.executors.vulkan.kernels.transfer import StoreOutput
from vocoder.graph.dft import dft_window
from vocoder.graph.node import Node
from vocoder.graph.ops import (
    Constant,
    Conv,
    DepthwiseConv,
    Modulate,
    Noise,
    ScaledSum,
    Snake,
)
from vocoder.graph.patterns import Rule, parameter, tensor
from vocoder.graph.stencil import Stencil

# Every tile of columns repeats the work on its input, so a wider layer leaves that to a kernel of its own.
MAX_COLUMNS = 192


def rules(target: Target) -> list[Rule]:
    """Each matches an op that only the graph's own fusions make, so none fires on the naive path."""
    x, residual, phase = tensor("x"), tensor("residual"), tensor("phase")
    magnitude = x.binary("min", parameter("limit")).named("magnitude")
    real, imaginary = magnitude * phase.unary("cos"), magnitude * phase.unary("sin")
    snake = x.into(Snake, "snake")
    firsts = snake.into(Conv, "first"), x.into(Conv, "first"), x.into(DepthwiseConv, "first")
    sums = x.into(ScaledSum, "total", tensor("b")), x.into(ScaledSum, "total", tensor("b"), tensor("c"))
    totals = x.into(Conv, "total"), x.into(Conv, "total", residual)
    modulated = x.into(Modulate, "modulated", tensor("scaling"))
    units = (
        total.into(Snake, "snake").into(Conv, "first").into(Conv, None, tensor("total")) for total in totals
    )
    return [
        # First, because it replaces two convolutions, and would drop what other rules had fused into them.
        Rule("polar FFT", real.into(Conv, None, imaginary.into(Conv, "sines")), partial(_polar_fft, target)),
        *(
            Rule("residual unit", first.into(Conv, None, residual), partial(_unit, target))
            for first in firsts
        ),
        *(Rule("kept residual", unit, _kept_residual) for unit in units),
        Rule("noise gate", tensor("keys").into(Noise, None, residual, x.into(Conv, "depth")), _noise_gate),
        Rule("conv to host", x.into(Conv, "last").into(StoreOutput), partial(_conv_to_host, target)),
        *(
            Rule("modulated input", modulated.into(Conv, None, *rest), partial(_modulated_input, target))
            for rest in ((), (residual,))
        ),
        *(Rule("input sum", total.into(Conv), partial(_input_sum, target)) for total in sums),
    ]


def _unit(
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
        and not isinstance(second, ResidualUnit)
        and (before is None or slope == 1)
        and (isinstance(between, Snake) or (between and between.kind == "leaky" and abs(between.slope) <= 1))
    ):
        return None
    op = ResidualUnit.of(
        second,
        stencil=front.stencil if second_taps == 1 else Stencil.centred(front.stencil.span + second_taps - 1),
        input_slope=slope,
        before=before,
        first_weight=front.weight,
        first_bias=np.zeros(x.channels, np.float32) if front.bias is None else front.bias,
        first_dilation=dilation,
        between=between,
    )
    return replace(root, op=op, inputs=(x, residual)) if unit_pays(op.layer, target.capabilities) else None


def _kept_residual(root: Node, total: Node, snake: Node, first: Node, **_: Node) -> Node | None:
    """A residual unit reads its input twice: through a snake, and as it is, for the residual.

    The convolution before the unit can store both, which spares the snake a kernel of its own.
    """
    op = _conv(total)
    assert isinstance(snake.op, Snake)
    if op.activation or isinstance(op, ResidualUnit):
        return None
    op = replace(op, activation=snake.op, keeps_sum=True)
    both = replace(total, op=op, identity=snake.identity)
    inputs = replace(first, inputs=(both,)), both
    return replace(root, op=replace(_conv(root), residual_kept=True), inputs=inputs)


def _noise_gate(root: Node, keys: Node, residual: Node, x: Node, depth: Node) -> Node | None:
    """Computes residual + conv(x) * noise in the convolution, from one channel of noise made in advance."""
    op = _conv(depth)
    if op.activation:
        return None
    noise = replace(root, inputs=(keys,), channels=1, fp32=True, identity=None)
    return replace(depth, op=replace(op, gated=True), inputs=(x, residual, noise))


def _polar_fft(
    target: Target, root: Node, x: Node, limit: Node, phase: Node, sines: Node, **_: Node
) -> Node | None:
    assert isinstance(limit.op, Constant)
    alike = (x.channels, x.fp32) == (phase.channels, phase.fp32) and limit.channels == 1
    window, passes = dft_window(root, sines), radices(root.channels, target.capabilities)
    if not alike or window is None or passes is None:
        return None
    return replace(root, op=PolarFft(float(limit.op.value[0]), window, passes), inputs=(x, phase))


def _conv_to_host(target: Target, root: Node, x: Node, last: Node) -> Node | None:
    """Writes across the bus must coalesce, and only the matrix kernel's do."""
    op = _conv(last)
    if not (op.activation and last.channels == op.stencil.up == 1 and target.matrices_for(target.storage(x))):
        return None
    return replace(last, op=replace(op, to_host=True))


def _input_sum(target: Target, root: Node, total: Node, **terms: Node) -> Node | None:
    """A convolution takes the mean of a stage's branches as it reads them."""
    op, storage = _conv(root), target.storage(total)
    assert isinstance(total.op, ScaledSum)
    suits = storage == F16 and target.matrices_for(storage) and op.stencil.edge == "zero"
    if not suits or op.weight.shape[2] > MAX_COLUMNS:
        return None
    return replace(root, op=replace(op, terms=len(terms), terms_scale=total.op.scale), inputs=total.inputs)


def _modulated_input(
    target: Target, root: Node, x: Node, modulated: Node, scaling: Node, **_: Node
) -> Node | None:
    """A convolution applies a norm's scale and shift, and the activation after them, as it reads."""
    assert isinstance(modulated.op, Modulate)
    op, activation, storage = _conv(root), modulated.op.activation, target.storage(x)
    suits = storage != BF16 and target.matrices_for(storage) and x.fp32 == modulated.fp32
    plain = type(op) is FusedConv and op.stencil.edge == "zero" and not op.before and op.input_slope == 1
    if not (suits and plain) or target.half_sums or op.weight.shape[2] > MAX_COLUMNS:
        return None
    if isinstance(activation, Snake):
        op = replace(op, before=activation)
    elif activation:
        if activation.kind != "leaky" or abs(activation.slope) > 1:
            return None
        op = replace(op, input_slope=activation.slope)
    return replace(root, op=replace(op, modulated=True), inputs=(x, *root.inputs[1:], scaling))


def _conv(node: Node) -> FusedConv:
    assert isinstance(node.op, Conv)
    return node.op if isinstance(node.op, FusedConv) else FusedConv.of(node.op)
