"""Kernels that work on each value alone."""

from collections.abc import Callable, Sequence

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.graph.node import Node
from vocoder.graph.ops import Binary, ScaledSum, Snake, Unary

_PLAIN = {"sin": np.sin, "cos": np.cos, "sqr": np.square, "exp": np.exp, "log": np.log}
_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "min": np.minimum}
# A minimax fit: erf(x / sqrt 2) = tanh(x * P(x^2)), which puts GELU within 1e-7. NumPy has no erf.
_GELU = (
    1.8055892e-09,
    -1.3344531e-07,
    3.9690932e-06,
    -5.5240050e-05,
    -3.3130332e-05,
    0.036334284,
    0.79788422,
)


def activate(op: Unary | Snake, x: Floats, out: Floats) -> None:
    """`out` may be `x`."""
    if isinstance(op, Snake):
        wave = x * op.alpha
        np.sin(wave, out=wave)
        np.square(wave, out=wave)
        wave *= op.inv_beta
        np.add(x, wave, out=out)
    elif op.kind == "leaky":
        (np.maximum if op.slope <= 1 else np.minimum)(x, x * np.float32(op.slope), out=out)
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


def _gelu(x: Floats, out: Floats) -> None:
    square = np.square(x)
    value = square * _GELU[0]
    for coefficient in _GELU[1:-1]:
        value += coefficient
        value *= square
    value += _GELU[-1]
    value *= x
    np.tanh(value, out=value)
    value += 1
    value *= 0.5
    np.multiply(value, x, out=out)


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

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        function(*(x if x.ndim == 1 else x[rows.start : rows.stop] for x in inputs), out=out)

    return Kernel(run, 4 * cached_rows(node.channels))
