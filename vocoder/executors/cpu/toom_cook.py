"""Convolution through short transforms (Toom-Cook), for a half to a fifth of the multiplications.

A convolution is a product of polynomials. Each tile of rows is evaluated at some points, where the
convolution is one channel-mixing product per point. A real point takes one real product and a pair of
complex ones three, so every step is a real matrix product.
"""

from functools import cache

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.cpu.target import pitch_of
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Input

TILE_SIZES = range(4, 33, 2)
# Four more real points would cost 15 dB. The others lie on the unit circle, as a DFT's do, and cost none.
REAL_POINTS = (1, -1, 0, np.inf, 0.5, -2, 2, -0.5)
# Transformed weights may take this multiple of the plain ones, or this many values, whichever is more.
MAX_GROWTH, FREE_VALUES = 2.1, 3_000_000
# In multiplications: what it costs to store and load a value of a plane, and to fetch a weight.
TRAFFIC, FETCH = 8, 16
# Tiles are chosen for a tensor of this many rows. Larger ones would make streams wait for their weights.
USUAL_ROWS = 512


def best_tile(node: Node, op: Conv) -> int | None:
    """The tile size that makes this convolution cheapest, or None if it is cheaper without tiles."""
    # A mel lies far from zero, and so does what the first upsampler reads. Tiles would spread the rounding
    # of that offset, which costs Vocos 5 dB and a trained HiFi-GAN 15.
    x = node.inputs[0]
    if isinstance(x.op, Input) or (op.stencil.up > 1 and x.rate == 1):
        return None
    taps, inputs, outputs = op.weight.shape
    room = max(MAX_GROWTH * taps, FREE_VALUES / (inputs * outputs))
    sizes = [size for size in TILE_SIZES if size > taps and len(_planes(size)) <= room]
    return min([None, *sizes], key=lambda size: products(node, op, size))


def products(node: Node, op: Conv, size: int | None) -> float:
    """The cost of a step, in multiplications."""
    taps, inputs, _ = op.weight.shape
    outputs = op.stencil.up * pitch_of(node.channels)
    if size is None:
        return float(taps * inputs * outputs * (1 + FETCH / USUAL_ROWS))
    hop, planes = size - taps + 1, len(_planes(size))
    both_ways = pitch_of(inputs) * (size + TRAFFIC) + outputs * (hop + TRAFFIC)
    unfilled = 1 + hop * op.stencil.dilation / 2 / USUAL_ROWS  # the last tile is half empty
    return float(
        planes * ((inputs * outputs + both_ways) / hop * unfilled + inputs * outputs * FETCH / USUAL_ROWS)
    )


@cache
def _planes(size: int) -> list[tuple[complex, complex]]:
    """A plane is the real part of a polynomial's value at a point, after a turn."""
    pairs = max(size - len(REAL_POINTS), 0) // 2
    circle = np.exp(1j * np.pi * np.arange(1, pairs + 1) / (pairs + 1))
    turns = np.exp(1j * np.pi * np.arange(3) / 3)
    return [(point, 1) for point in REAL_POINTS[:size]] + [
        (point, turn) for point in circle for turn in turns
    ]


@cache
def transforms(size: int, taps: int) -> tuple[Floats, Floats, Floats]:
    """Matrices for which inverse @ ((forward @ x) * (of_weights @ w)) correlates x with w."""
    hop = size - taps + 1
    inverse, of_weights = _evaluation(size, hop).T, _evaluation(size, taps).T
    # Row i must get tap j times x[i + j], which settles the third matrix.
    shares = (inverse[:, None] * of_weights).reshape(hop * taps, -1)
    forward = np.linalg.lstsq(shares, np.eye(size)[np.add.outer(range(hop), range(taps)).ravel()], None)[0]
    forward, of_weights, inverse = (m.astype(np.float32, order="C") for m in (forward, of_weights.T, inverse))
    return forward, of_weights, inverse


def _evaluation(size: int, terms: int) -> Array:
    """[planes, terms]. A large point's powers are divided by the highest, which serves infinity too."""
    k = np.arange(terms)
    return np.array([(turn * (z**k if abs(z) < 2 else (1 / z) ** k[::-1])).real for z, turn in _planes(size)])
