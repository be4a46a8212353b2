"""Kernels that work on each value alone."""

from functools import partial

from vocoder.executors.vulkan.kernels.filters import snake_parameters
from vocoder.executors.vulkan.kernels.kernel import (
    ACTIVATIONS,
    OPERATORS,
    Kernel,
    Target,
    Whole,
    padded,
    spread,
    vec8s,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import Binary, Constant, Modulate, Polar, ScaledSum, Snake, Unary


def unary(node: Node, op: Unary, target: Target) -> Kernel:
    shader = target.shader("unary", node, ACTIVATION=ACTIVATIONS.index(op.kind))
    return Kernel(spread(shader, vec8s(node.channels)), (float(op.slope),))


def modulate(node: Node, op: Modulate, target: Target) -> Kernel:
    snake = op.activation if isinstance(op.activation, Snake) else None
    kind, slope = (op.activation.kind, op.activation.slope) if isinstance(op.activation, Unary) else (None, 1)
    shader = target.shader("modulate", node, ACTIVATION=ACTIVATIONS.index(kind), SNAKE=bool(snake))
    weights = partial(snake_parameters, snake) if snake else None
    return Kernel(spread(shader, vec8s(node.channels)), (float(slope), node.inputs[1]), weights)


def polar(node: Node, op: Polar, target: Target) -> Kernel:
    return Kernel(spread(target.shader("polar", node), 4 * vec8s(node.channels)))


def binary(node: Node, op: Binary, target: Target) -> Kernel:
    x, other = node.inputs
    constants = {
        "OTHER_TYPE": target.storage(other),
        "X_PER_CLIP": x.per_clip,
        "OTHER_PER_CLIP": other.per_clip,
    }
    shader = target.shader("binary", node, OPERATOR=OPERATORS.index(op.kind), **constants)
    values = [source.op.value for source in node.inputs if isinstance(source.op, Constant)]
    return Kernel(
        spread(shader, vec8s(node.channels)),
        (Whole(other),),
        (lambda: padded(values[0], len(values[0]))) if values else None,
    )


def scaled_sum(node: Node, op: ScaledSum, target: Target) -> Kernel:
    others = node.inputs[1:]
    shader = target.shader("scaled_sum", node, OTHERS=len(others))
    return Kernel(spread(shader, vec8s(node.channels)), (op.scale, *others))
