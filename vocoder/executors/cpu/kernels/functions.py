"""Activations, exact to about the rounding of fp32. None of them hides a NaN or an overflow."""

from math import inf, log, nan, pi, sqrt

import numpy as np

from vocoder.executors.cpu.kernels.language import (
    Vector,
    exponent,
    if_less,
    inlined,
    kernel,
    load,
    magnitude,
    record_at,
    rounded,
    store,
    two_to_the,
)
from vocoder.executors.cpu.records import FUNCTIONS, Activation
from vocoder.executors.cpu.target import LANES

LEAKY, SNAKE, GELU, SILU, TANH, CLAMP, SIN, COS, SQR, EXP, ELU = map(
    FUNCTIONS.index, ("leaky", "snake", "gelu", "silu", "tanh", "clamp", "sin", "cos", "sqr", "exp", "elu")
)
# A constant is split where one float would round too much. The first part has few bits, so that its
# multiples are exact.
PI_HIGH, LN2_HIGH = 3.140625, 0.693359375
PI_LOW, LN2_LOW, LN2, ROOT2 = pi - PI_HIGH, log(2) - LN2_HIGH, log(2), sqrt(2)
SMALLEST = float(np.finfo(np.float32).tiny)
activation_at = record_at(Activation)


@inlined
def _sine_of_turns(t: Vector) -> Vector:
    """sin(pi * t) from -1/2 to 1/2, by a least-squares fit."""
    s = t * t
    return t * (3.14159264 + s * (-5.16771002 + s * (2.55007665 + s * (-0.598286563 + s * 0.0776491703))))


@inlined
def snake(x: Vector, alpha_over_pi: Vector, gain: Vector) -> Vector:
    turns = x * alpha_over_pi
    wave = _sine_of_turns(turns - rounded(turns))
    return x + wave * wave * gain


@inlined
def _sine(x: Vector, shift: float) -> Vector:
    """sin(x + pi * shift)"""
    halves = rounded(x * (1 / pi) + shift)
    rest = x - (halves - shift) * PI_HIGH - (halves - shift) * PI_LOW
    odd = magnitude(halves - 2.0 * rounded(halves * 0.5))
    rest = rest * (1 / pi)
    return _sine_of_turns(if_less(magnitude(rest), 0.51, rest, rest - rounded(rest))) * (1.0 - 2.0 * odd)


@inlined
def _exp(x: Vector) -> Vector:
    x = if_less(x, -88.0, -88.0, if_less(89.0, x, 89.0, x))
    whole = rounded(x * (1 / LN2))
    r = x - whole * LN2_HIGH - whole * LN2_LOW
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return (1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * tail)))) * two_to_the(whole)


@inlined
def _log(x: Vector) -> Vector:
    whole = exponent(x * ROOT2)
    near_one = x / two_to_the(whole)
    r = (near_one - 1.0) / (near_one + 1.0)
    s = r * r
    result = whole * LN2 + r * (2.0 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9)))))
    return if_less(x, SMALLEST, if_less(x, 0.0, nan, -inf), if_less(x, inf, result, x))


@inlined
def _function(function: int, x: Vector) -> Vector:
    s = x * x
    if function == GELU or function == SILU:  # noqa: SIM109
        power = x
        if function == GELU:
            # x / (1 + exp(-x R(x^2))), where R is a minimax fit that puts GELU within 1.2e-7.
            s = if_less(s, 100.0, s, 100.0)
            inner = s + 30.62787977
            ratio = inner / ((s - 6.79537357) * inner + 524.47289836)
            power = x * (0.03450937408 * (s + 72.13249657 - 267.41637023 * ratio))
        return x / (1.0 + _exp(0.0 - power))
    if function == TANH:
        # Near zero the difference would lose a quiet signal's digits, so a series takes over.
        series = x + x * s * (-1 / 3 + s * (2 / 15 + s * (-17 / 315 + s * (62 / 2835))))
        return if_less(s, 1 / 16, series, if_less(magnitude(x), inf, 1.0 - 2.0 / (_exp(x + x) + 1.0), x))
    if function == CLAMP:
        return if_less(magnitude(x), inf, if_less(x, -1.0, -1.0, if_less(x, 1.0, x, 1.0)), x)
    if function == SIN or function == COS:  # noqa: SIM109
        return _sine(x, 0.5 * (function == COS))
    if function == EXP or function == ELU:  # noqa: SIM109
        power = _exp(x)
        return power if function == EXP else if_less(x, 0.0, power - 1.0, x)
    return s if function == SQR else _log(x)


@kernel
def apply(
    y: int, y_pitch: int, x: int, x_pitch: int, residual: int, residual_pitch: int, rows: int, width: int,
    activation: int, channel: int,
) -> None:  # fmt: skip
    """y = activation(x) + residual, for columns that begin at `channel`. `y` may be `x`."""
    own = activation_at(activation, 0)
    function, bias, alpha, gain = own.function, own.bias + channel, own.alpha + channel, own.gain + channel
    if function == LEAKY and width == LANES:  # rows so short that the general loop's branches would dominate
        shift, slope = load(bias), load(alpha)
        for row in range(rows):
            value = load(x + row * x_pitch) + shift
            value = if_less(value, 0.0, value * slope, value)
            store(y + row * y_pitch, value + load(residual + row * residual_pitch) if residual else value)
        return
    for row in range(rows):
        column = 0
        while column < width:
            value = load(x + row * x_pitch + column) + load(bias + column)
            if function == LEAKY:
                value = if_less(value, 0.0, value * load(alpha + column), value)
            elif function == SNAKE:
                value = snake(value, load(alpha + column), load(gain + column))
            else:
                value = _function(function, value)
            if residual:
                value = value + load(residual + row * residual_pitch + column)
            store(y + row * y_pitch + column, value)
            column += LANES
