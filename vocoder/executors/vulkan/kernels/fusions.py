"""Fusions that only a GPU gains from, where each saves a barrier and a trip through memory."""

from dataclasses import dataclass, replace

import numpy as np

from vocoder.executors.vulkan.kernels.conv import conv
from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, padded, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import Constant, Conv, Op, Snake
from vocoder.graph.patterns import Rule, parameter, tensor

# Every tile of columns repeats a snake on the input, so wider layers leave it to a kernel of its own.
MAX_SNAKE_COLUMNS = 128


class ConvThenSnake(Conv):
    """A convolution whose activation, a snake, comes after the residual."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SnakeThenConv(Conv):
    before: Snake


@dataclass(frozen=True, eq=False)
class Polar(Op):
    """From magnitudes up to `limit`, and phases: real and then imaginary parts, each in whole octets."""

    limit: float


def conv_then_snake(node: Node, op: ConvThenSnake, target: Target) -> Kernel:
    return conv(node, op, target).specialised(RESIDUAL_FIRST=True)


def snake_then_conv(node: Node, op: SnakeThenConv, target: Target) -> Kernel:
    return conv(node, op, target, before=op.before)


def polar(node: Node, op: Polar, target: Target) -> Kernel:
    phase = node.inputs[1]
    return Kernel(spread(target.shader("polar", node), octets(phase.channels)), (op.limit, phase))


def _residual_snake(root: Node, x: Node, residual: Node, total: Node) -> Node | None:
    op = total.op
    assert isinstance(op, Conv) and isinstance(root.op, Snake)
    if op.activation:
        return None
    return replace(total, op=ConvThenSnake(op.weight, op.bias, op.input_slope, root.op, stencil=op.stencil))


def _input_snake(root: Node, x: Node, snake: Node) -> Node | None:
    op = root.op
    assert isinstance(op, Conv) and isinstance(snake.op, Snake)
    if op.input_slope != 1 or op.weight.shape[2] > MAX_SNAKE_COLUMNS:
        return None
    fused = SnakeThenConv(op.weight, op.bias, activation=op.activation, before=snake.op, stencil=op.stencil)
    return replace(root, op=fused, inputs=(x,))


def _polar_product(root: Node, x: Node, limit: Node, phase: Node, sines: Node, **_: Node) -> Node | None:
    first, second = root.op, sines.op
    assert isinstance(first, Conv) and isinstance(second, Conv) and isinstance(limit.op, Constant)
    alike = (x.channels, x.wide) == (phase.channels, phase.wide) and limit.channels == 1
    if not (alike and first.is_matrix and second.is_matrix):
        return None
    weight = np.concatenate([padded(op.weight.T[:, :, 0], x.channels) for op in (first, second)], axis=1)
    parts = x.apply(Polar(float(limit.op.value[0])), phase, channels=weight.shape[1]).stored(wide=root.wide)
    return replace(root, op=Conv(weight.T[None]), inputs=(parts,))


_magnitude, _phase = tensor("x").binary("min", parameter("limit")).named("magnitude"), tensor("phase")
_real, _imaginary = _magnitude * _phase.unary("cos"), _magnitude * _phase.unary("sin")

# Each needs an op that another rule has made, so none fires on the naive path.
RULES = (
    Rule("residual snake", tensor("x").into(Conv, "total", tensor("residual")).into(Snake), _residual_snake),
    Rule("input snake", tensor("x").into(Snake, "snake").into(Conv), _input_snake),
    Rule("polar product", _real.into(Conv, None, _imaginary.into(Conv, "sines")), _polar_product),
)
