"""Kernels that work on each value alone."""

from collections.abc import Callable, Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.graph.node import Node
from vocoder.graph.ops import Binary, ScaledSum, Snake, Unary

_PLAIN = {"sin": np.sin, "cos": np.cos, "sqr": np.square, "exp": np.exp, "log": np.log}
_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "min": np.minimum}


def activate(op: Unary | Snake, x: Floats, out: Floats) -> None:
    """`out` may be `x`."""
    if isinstance(op, Snake):
        wave = x * op.alpha
        np.sin(wave, out=wave)
        np.square(wave, out=wave)
        wave *= op.inv_beta
        np.add(x, wave, out=out)
    elif op.kind == "leaky":
        scaled = np.multiply(x, op.slope, out=None if np.may_share_memory(x, out) else out)
        (np.maximum if op.slope <= 1 else np.minimum)(x, scaled, out=out)
    elif op.kind == "gelu":
        _gelu(x, out)
    elif op.kind == "silu":
        divisor = np.negative(x)
        np.exp(divisor, out=divisor)
        divisor += 1
        np.divide(x, divisor, out=out)
    elif op.kind in ("tanh", "clamp"):
        out[:] = np.where(np.isinf(x), x, np.tanh(x) if op.kind == "tanh" else np.clip(x, -1, 1))
    else:
        _PLAIN[op.kind](x, out=out)


def activated(op: Unary | Snake, x: Floats) -> Floats:
    """In a new array, for an input that other blocks read too."""
    out = np.empty_like(x)
    activate(op, x, out)
    return out


def _gelu(x: Floats, out: Floats) -> None:
    """x / (1 + exp(-x R(x^2))), as NumPy has no erf. R is a minimax fit that puts GELU within 1.2e-7.

    Written as a continued fraction, it takes the fewest passes.
    """
    square = np.square(x)
    value = square + 30.62787977
    for numerator, offset in ((524.47289836, -6.79537357), (-267.41637023, 72.13249657)):
        np.divide(numerator, value, out=value)
        value += square
        value += offset
    value *= -0.03450937408
    value *= x
    np.exp(value, out=value)
    value += 1
    np.divide(x, value, out=out)


def unary(node: Node, op: Unary | Snake) -> Kernel:
    return _pointwise(node, lambda x, out: activate(op, x, out))


def binary(node: Node, op: Binary) -> Kernel:
    return _pointwise(node, _BINARY[op.kind])


def scaled_sum(node: Node, op: ScaledSum) -> Kernel:
    def add_up(first: Floats, second: Floats, *others: Floats, out: Floats) -> None:
        np.add(first, second, out=out)
        for other in others:
            out += other
        out *= np.float32(op.scale)

    return _pointwise(node, add_up)


def _pointwise(node: Node, function: Callable[..., object]) -> Kernel:
    """`function` gets the inputs' rows, and `out`."""

    broadcast = [source.is_constant or source.per_clip for source in node.inputs]

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        own = slice(rows.start, rows.stop)
        function(*(x if whole else x[own] for x, whole in zip(inputs, broadcast, strict=True)), out=out)

    return Kernel(run, 4 * cached_rows(node.channels))
