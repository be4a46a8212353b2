"""Convolution through short transforms (Toom-Cook), for a half to a fifth of the multiplications.

A convolution is a product of polynomials. Each tile of rows is evaluated at some points, where the
convolution is one channel-mixing product per point. A real point takes one real product and a pair of
complex ones three, so every step is a real matrix product for BLAS.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from vocoder.arrays import Array, Floats
from vocoder.executors.cpu.conv import ALL, PRODUCTS_PER_NS, activated_input, finish
from vocoder.executors.cpu.kernel import CACHED_VALUES, Kernel
from vocoder.executors.cpu.rows import windows
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv

TILE_SIZES = range(6, 33, 2)
# Four more real points would cost 15 dB. The others lie on the unit circle, as a DFT's do, and cost none.
REAL_POINTS = (1, -1, 0.5, -0.5, 2, -2, 0, np.inf)
# Transformed weights may take this multiple of the plain ones, or this many values, whichever is more.
MAX_GROWTH, FREE_VALUES = 2.5, 4_000_000
# What a value's extra trips through memory cost, in multiplications.
TRAFFIC = 60
MIN_PRODUCT_ROWS = 128


def best_tile(op: Conv) -> int | None:
    """The tile size that makes this convolution cheapest, or None if it is cheaper without tiles."""
    taps, inputs, outputs = op.weight.shape
    costs: dict[int | None, float] = {None: op.weight.size}
    room = max(MAX_GROWTH * op.weight.size, FREE_VALUES)
    for size in TILE_SIZES if op.stencil.up == 1 else ():
        if size > taps and len(_planes(size)) * inputs * outputs <= room:
            costs[size] = _step_cost(op, size)
    return min(costs, key=costs.__getitem__)


def spectral_conv(node: Node, op: Conv, size: int) -> Kernel:
    taps, width, _ = op.weight.shape
    forward, of_weights, inverse = _transforms(size, taps)
    planes, hop, dilation = len(forward), len(inverse), op.stencil.dilation
    mixers = (of_weights @ op.weight.reshape(taps, -1)).reshape(planes, width, -1)

    def run(inputs: Sequence[Floats], rows: range, out: Floats, channels: slice = ALL) -> None:
        # A dilated convolution is a plain one on `dilation` interleaved clips, here side by side.
        tiles = -(-len(rows) // (hop * dilation))
        x = activated_input(op, inputs[0], rows, length=(tiles * hop + taps - 1) * dilation)
        spectra = np.empty((planes, tiles, dilation * width), np.float32)
        stretches = windows(x.reshape(-1, dilation * width), tiles, hop, size)
        np.matmul(forward, stretches, out=spectra.transpose(1, 0, 2))
        mixed = spectra.reshape(planes, -1, width) @ mixers[..., channels]
        if op.bias is not None:
            mixed[0] += op.bias[channels]  # the point 1, which every row gets in full
        by_tile = mixed.reshape(planes, tiles, -1).transpose(1, 0, 2)
        if channels is ALL and len(rows) == tiles * hop * dilation:
            np.matmul(inverse, by_tile, out=out.reshape(tiles, hop, -1))
        else:
            out[:] = (inverse @ by_tile).reshape(-1, out.shape[1])[: len(rows)]
        finish(op, None, inputs, rows, out, channels)

    product_rows = max(2 * CACHED_VALUES // (planes * width), MIN_PRODUCT_ROWS)
    return Kernel(
        run,
        -(-product_rows // dilation) * dilation * hop,
        cost=1 + _step_cost(op, size) / node.channels / PRODUCTS_PER_NS,
        tile_rows=hop * dilation,
        by_channels=True,
    )


def _step_cost(op: Conv, size: int) -> float:
    """In multiplications."""
    taps, inputs, outputs = op.weight.shape
    hop = size - taps + 1
    transforms = inputs * (size + TRAFFIC / 2) + outputs * (hop + TRAFFIC / 2)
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
    forward = np.linalg.lstsq(shares, np.eye(size)[np.add.outer(range(hop), range(taps)).ravel()])[0]
    return forward.astype(np.float32), of_weights.T.astype(np.float32), inverse.astype(np.float32, order="C")


def _evaluation(size: int, terms: int) -> Array:
    """[planes, terms]. A large point's powers are divided by the highest, which serves infinity too."""
    k = np.arange(terms)
    return np.array([(turn * (z**k if abs(z) < 2 else (1 / z) ** k[::-1])).real for z, turn in _planes(size)])
