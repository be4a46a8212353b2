"""The fusion rules that suit every executor, in the order in which they apply."""

from collections import Counter
from dataclasses import replace
from typing import TypeVar

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.graph.layers import DOWNSAMPLE, UPSAMPLE, upsampling_phases
from vocoder.graph.node import Graph, Node
from vocoder.graph.ops import (
    AliasFreeSnake,
    Attention,
    Constant,
    Conv,
    DepthwiseConv,
    Filter,
    GroupNorm,
    LayerNorm,
    Modulate,
    Moments,
    Noise,
    Op,
    Reduce,
    ScaledSum,
    Scaling,
    Scores,
    Snake,
    Softmax,
    Unary,
    WeightedSum,
)
from vocoder.graph.patterns import Rule, parameter, rewrite, tensor
from vocoder.graph.stencil import Stencil

SomeOp = TypeVar("SomeOp", bound=Op)


def fuse(graph: Graph) -> tuple[Graph, Counter[str]]:
    """The fused graph, and how often each rule fired."""
    return rewrite(graph, RULES)


def _snake(root: Node, x: Node, alpha: Node, inv_beta: Node) -> Node | None:
    if not alpha.channels == inv_beta.channels == x.channels or x.fp32 != root.fp32:
        return None
    return replace(root, op=Snake(_value(alpha), _value(inv_beta)), inputs=(x,))


def _alias_free_snake(root: Node, x: Node, up: Node, snake: Node, down: Node) -> Node | None:
    upsampler, downsampler = _op(up, Filter), _op(down, Filter)
    if (upsampler.stencil, downsampler.stencil) != (UPSAMPLE, DOWNSAMPLE) or x.fp32 != root.fp32:
        return None
    lowpass = downsampler.weight.reshape(-1)
    if not np.array_equal(upsampler.weight, upsampling_phases(lowpass)):
        return None
    op = AliasFreeSnake(_op(snake, Snake), lowpass, stencil=Stencil.centred(11, edge="repeat"))
    return replace(root, op=op, inputs=(x,))


def _softmax(root: Node, x: Node, peak: Node, total: Node, log: Node | None = None, **_: Node) -> Node | None:
    first, second = _op(peak, Reduce), _op(total, Reduce)
    if (first.kind, second.kind) != ("max", "sum") or first.stencil != second.stencil or x.fp32 != root.fp32:
        return None
    return replace(root, op=Softmax(log is not None, stencil=first.stencil), inputs=(x,))


def _conv_bias(root: Node, x: Node, conv: Node, bias: Node) -> Node | None:
    op = _op(conv, Conv)
    if op.bias is not None or bias.channels != conv.channels:
        return None
    return replace(conv, op=replace(op, bias=_value(bias)))


def _conv_scale(root: Node, x: Node, conv: Node, scale: Node) -> Node | None:
    op = _op(conv, Conv)
    if scale.channels != conv.channels:
        return None
    gain = _value(scale)
    bias = None if op.bias is None else op.bias * gain
    return replace(conv, op=replace(op, weight=op.weight * np.tile(gain, op.stencil.up), bias=bias))


def _conv_activation(root: Node, x: Node, conv: Node, activation: Node) -> Node | None:
    op = _op(conv, Conv)
    assert isinstance(activation.op, (Unary, Snake))
    return None if op.activation else replace(conv, op=replace(op, activation=activation.op))


def _conv_input_activation(root: Node, x: Node, leaky: Node, conv: Node) -> Node | None:
    slope = _op(leaky, Unary).slope
    if abs(slope) > 1:
        return None
    return replace(conv, op=replace(_op(conv, Conv), input_slope=slope), inputs=(x,))


def _conv_residual(root: Node, x: Node, conv: Node, residual: Node) -> Node | None:
    if (residual.channels, residual.fp32) != (conv.channels, conv.fp32) or residual is conv:
        return None
    return replace(conv, inputs=(x, residual))


def _scaled_sum(root: Node, scale: Node, **terms: Node) -> Node | None:
    if scale.channels != 1 or any((t.channels, t.fp32) != (root.channels, root.fp32) for t in terms.values()):
        return None
    return replace(root, op=ScaledSum(float(_value(scale)[0])), inputs=tuple(terms.values()))


def _filtered_norm(root: Node, x: Node, filtered: Node, bias: Node, norm: Node, **_: Node) -> Node | None:
    front = _op(filtered, Filter)
    taps = front.stencil.taps
    if front.stencil != Stencil.centred(taps) or not front.weight.shape[2] == bias.channels == x.channels:
        return None
    op = replace(_op(norm, LayerNorm), filter_weight=front.weight[:, 0], filter_bias=_value(bias))
    return replace(root, op=replace(op, stencil=front.stencil), inputs=(x, *norm.inputs[1:]))


def _depthwise_bias(root: Node, x: Node, filtered: Node, bias: Node) -> Node | None:
    op = _op(filtered, Filter)
    taps, _, channels = op.weight.shape
    centred = op.stencil == Stencil.centred(taps, op.stencil.dilation)
    if not (centred and channels == bias.channels == x.channels):
        return None
    return replace(filtered, op=DepthwiseConv(op.weight[:, 0], _value(bias), stencil=op.stencil))


def _depthwise_snake(root: Node, x: Node, conv: Node) -> Node | None:
    op = _op(conv, DepthwiseConv)
    return None if op.after else replace(conv, op=replace(op, after=_op(root, Snake)))


def _depthwise_input_snake(root: Node, x: Node, snake: Node) -> Node:
    return replace(root, op=replace(_op(root, DepthwiseConv), before=_op(snake, Snake)), inputs=(x,))


def _added_noise(root: Node, x: Node, depth: Node, keys: Node, noise: Node) -> Node | None:
    if any((term.channels, term.fp32) != (root.channels, root.fp32) for term in (x, depth)):
        return None
    return replace(root, op=noise.op, inputs=(keys, x, depth))


def _norm_activation(root: Node, x: Node, norm: Node) -> Node | None:
    op = _op(norm, GroupNorm)
    return None if op.activation else replace(norm, op=replace(op, activation=_op(root, Unary)))


def _adaptive_norm(root: Node, x: Node, norm: Node, gain: Node, shift: Node) -> Node | None:
    """Each frame's moments come first, so that a long clip's statistics are spread over all cores."""
    op = _op(norm, GroupNorm)
    vectors = all(v.per_clip and v.fp32 and v.channels == x.channels for v in (gain, shift))
    if not vectors or op.groups != x.channels or not 0 <= x.extra < x.rate:
        return None
    moments = Node(
        Moments(stencil=op.stencil), (x,), x.channels, rate=2, fp32=True, name=norm.name, identity=None
    )
    scaling = replace(
        moments, op=Scaling(op, x.rate, x.extra, stencil=op.stencil), inputs=(moments, gain, shift)
    )
    return replace(root, op=Modulate(), inputs=(x, scaling))


def _modulated_activation(root: Node, modulated: Node, **_: Node) -> Node | None:
    assert isinstance(root.op, (Unary, Snake))
    return None if _op(modulated, Modulate).activation else replace(modulated, op=Modulate(root.op))


def _attention(root: Node, q: Node, k: Node, v: Node, scores: Node, weights: Node) -> Node | None:
    """Only over the whole clip, with one head. Attention in segments has few scores, and keeps them."""
    product, softmax = _op(scores, Scores), _op(weights, Softmax)
    if not product.stencil.whole_clip or scores.rate != 1 or softmax.log or softmax.stencil.whole_clip:
        return None
    return replace(root, op=Attention(product.scale, stencil=product.stencil), inputs=(q, k, v))


def _op(node: Node, kind: type[SomeOp]) -> SomeOp:
    assert isinstance(node.op, kind)
    return node.op


def _value(node: Node) -> Floats:
    return _op(node, Constant).value


_x = tensor("x")
_conv = _x.into(Conv, "conv")
_shifted = (_x - _x.into(Reduce, "peak")).named("shifted")
_terms = _shifted.unary("exp", "terms")
_total = _terms.into(Reduce, "total")
_filtered = _x.into(Filter, "filtered") + parameter("bias")
_adaptive = _x.into(GroupNorm, "norm") * tensor("gain") + tensor("shift")
_modulated = _x.into(Modulate, "modulated", tensor("scaling"))
_noise = tensor("keys").into(Noise, "noise")
_weights = tensor("k").into(Scores, "scores", tensor("q")).into(Softmax, "weights")

# A convolution computes bias, scale, activation and residual in this order, so its rules keep it.
RULES = (
    Rule("snake", _x + (_x * parameter("alpha")).unary("sin").unary("sqr") * parameter("inv_beta"), _snake),
    Rule(
        "alias-free snake", _x.into(Filter, "up").into(Snake, "snake").into(Filter, "down"), _alias_free_snake
    ),
    Rule("filtered norm", _filtered.into(LayerNorm, "norm"), _filtered_norm),
    Rule("filtered norm", _filtered.into(LayerNorm, "norm", tensor("choice")), _filtered_norm),
    Rule("norm activation", _x.into(GroupNorm, "norm").unary("silu"), _norm_activation),
    Rule("adaptive norm", _adaptive, _adaptive_norm, takes_vectors=True),
    Rule("adaptive norm activation", _modulated.into(Snake), _modulated_activation),
    Rule("adaptive norm activation", _modulated.unary("leaky"), _modulated_activation),
    Rule("depthwise bias", _filtered, _depthwise_bias),
    Rule("depthwise snake", _x.into(DepthwiseConv, "conv").into(Snake), _depthwise_snake),
    Rule("depthwise input snake", _x.into(Snake, "snake").into(DepthwiseConv), _depthwise_input_snake),
    Rule("added noise", _x + tensor("depth") * _noise, _added_noise, mixed_storage=True),
    Rule("softmax", _terms / _total, _softmax),
    Rule("log-softmax", _shifted - _total.unary("log", "log"), _softmax),
    Rule("attention", tensor("v").into(WeightedSum, None, _weights), _attention, mixed_storage=True),
    Rule("conv bias", _conv + parameter("bias"), _conv_bias),
    Rule("conv scale", _conv * parameter("scale"), _conv_scale),
    Rule("conv activation", _conv.into(Unary, "activation"), _conv_activation),
    Rule("conv snake", _conv.into(Snake, "activation"), _conv_activation),
    Rule("conv input activation", _x.unary("leaky", "leaky").into(Conv, "conv"), _conv_input_activation),
    Rule("conv residual", _conv + tensor("residual"), _conv_residual),
    Rule("scaled sum", (tensor("a") + tensor("b") + tensor("c")) * parameter("scale"), _scaled_sum),
    Rule("scaled sum", (tensor("a") + tensor("b")) * parameter("scale"), _scaled_sum),
)
