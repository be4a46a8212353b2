"""Convolution through short transforms (Toom-Cook), for a half to a fifth of the multiplications.

A convolution is a product of polynomials. Each tile of rows is evaluated at some points, where the
convolution is one channel-mixing product per point. A real point takes one real product and a pair of
complex ones three, so every step is a real matrix product for BLAS.
"""

from functools import cache

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.cpu.conv import FEW_WEIGHTS, conv_kernel, phase_biases
from vocoder.executors.cpu.kernel import CACHED_VALUES, PACKING_ROWS, Kernel, sliding_rows
from vocoder.executors.cpu.matrix import empty_matrix
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv

TILE_SIZES = range(4, 33, 2)
# Four more real points would cost 15 dB. The others lie on the unit circle, as a DFT's do, and cost none.
REAL_POINTS = (1, -1, 0, np.inf, 0.5, -2, 2, -0.5)
# Transformed weights may take this multiple of the plain ones, or this many values, whichever is more.
MAX_GROWTH, FREE_VALUES = 2.1, 3_000_000
# What a value's trip through memory costs, in multiplications.
TRAFFIC = 20
MIN_PRODUCT_ROWS = 128
# Tiles are chosen for a tensor of this many rows. Larger ones would make streams wait for their weights.
USUAL_ROWS = 1024


def best_tile(op: Conv) -> int | None:
    """The tile size that makes this convolution cheapest, or None if it is cheaper without tiles."""
    taps, inputs, outputs = op.weight.shape
    if op.weight.size <= FEW_WEIGHTS:
        return None
    packing = inputs * outputs * PACKING_ROWS / USUAL_ROWS
    costs: dict[int | None, float] = {None: taps * (inputs * (outputs + TRAFFIC / 2) + packing)}
    for size in TILE_SIZES:
        planes = len(_planes(size))
        if size > taps and planes * inputs * outputs <= max(MAX_GROWTH * op.weight.size, FREE_VALUES):
            costs[size] = _products(op, size) + planes * packing
    return min(costs, key=costs.__getitem__)


def toom_cook_conv(node: Node, op: Conv, size: int) -> Kernel:
    taps, width, _ = op.weight.shape
    forward, of_weights, inverse = _transforms(size, taps)
    planes, hop, dilation = len(forward), len(inverse), op.stencil.dilation
    mixers = empty_matrix(planes, width, op.stencil.up, node.channels, fast=True)
    # In parts, because the weights are a transposed view, and a whole copy would raise the peak.
    for first in range(0, width, 32):
        part = slice(first, first + 32)
        mixers.fill(part, of_weights @ op.weight[:, part].reshape(taps, -1))
    bias = phase_biases(node, op)

    def multiply(x: Floats, y: Floats, channels: slice) -> None:
        # A dilated convolution is a plain one on `dilation` interleaved clips, here side by side.
        tiles = len(y) // (hop * dilation)
        evaluated = np.empty((planes, tiles, dilation * width), np.float32)
        stretches = sliding_rows(x.reshape(-1, dilation * width), tiles, hop, size)
        np.matmul(forward, stretches, out=evaluated.swapaxes(0, 1))
        mixed = np.empty((planes, tiles * dilation, y.shape[1]), np.float32)
        mixers.multiply(evaluated.reshape(planes, -1, width), mixed, channels)
        mixed[0] += bias[:, channels].ravel()  # the point 1, which every row gets in full
        np.matmul(inverse, mixed.reshape(planes, tiles, -1).swapaxes(0, 1), out=y.reshape(tiles, hop, -1))

    block = max(2 * CACHED_VALUES // width, MIN_PRODUCT_ROWS * hop)
    return conv_kernel(node, op, multiply, _products(op, size), block, tile=hop * dilation)


def _products(op: Conv, size: int) -> float:
    """For each step."""
    taps, inputs, outputs = op.weight.shape
    hop = size - taps + 1
    transforms = inputs * (size + TRAFFIC) + outputs * (hop + TRAFFIC)
    return float(len(_planes(size)) * (inputs * outputs + transforms) / hop)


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
def _transforms(size: int, taps: int) -> tuple[Floats, Floats, Floats]:
    """Matrices for which inverse @ ((forward @ x) * (of_weights @ w)) correlates x with w."""
    hop = size - taps + 1
    inverse, of_weights = _evaluation(size, hop).T, _evaluation(size, taps).T
    # Row i must get tap j times x[i + j], which settles the third matrix.
    shares = (inverse[:, None] * of_weights).reshape(hop * taps, -1)
    forward = np.linalg.lstsq(shares, np.eye(size)[np.add.outer(range(hop), range(taps)).ravel()], None)[0]
    return forward.astype(np.float32), of_weights.T.astype(np.float32), inverse.astype(np.float32, order="C")


def _evaluation(size: int, terms: int) -> Array:
    """[planes, terms]. A large point's powers are divided by the highest, which serves infinity too."""
    k = np.arange(terms)
    return np.array([(turn * (z**k if abs(z) < 2 else (1 / z) ** k[::-1])).real for z, turn in _planes(size)])
