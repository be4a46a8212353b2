"""Convolution through short DFTs, for a third or less of the multiplications.

Each tile of rows goes to the frequency domain, where the convolution is one channel-mixing product per
bin. A complex product takes three real ones (Gauss), so every step is a real matrix product for BLAS.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.conv import ALL, activated_input, finish
from vocoder.executors.cpu.kernel import CACHED_VALUES, Kernel
from vocoder.executors.cpu.rows import windows
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv

TILE_SIZES = (8, 12, 16, 20, 24, 32)
# Transformed weights may take this multiple of the plain ones, or this many values, whichever is more.
MAX_GROWTH, FREE_VALUES = 2.5, 4_000_000
# What a value's extra trips through memory cost, in multiplications.
TRAFFIC = 60
MIN_PRODUCT_ROWS = 128


def best_tile(op: Conv) -> int | None:
    """The DFT size that makes this convolution cheapest, or None if it is cheaper without one."""
    taps, inputs, outputs = op.weight.shape
    if op.stencil.up > 1:
        return None
    costs: dict[int | None, float] = {None: taps * inputs * outputs}
    for size in TILE_SIZES:
        planes, rows = 3 * size // 2 - 1, size - taps + 1
        if rows > 0 and planes * inputs * outputs <= max(MAX_GROWTH * op.weight.size, FREE_VALUES):
            transforms = inputs * (size + TRAFFIC / 2) + outputs * (rows + TRAFFIC / 2)
            costs[size] = planes * (inputs * outputs + transforms) / rows
    return min(costs, key=costs.__getitem__)


def spectral_conv(node: Node, op: Conv, size: int) -> Kernel:
    taps, width, _ = op.weight.shape
    forward, of_weights, inverse = _transforms(size, taps)
    planes, hop, dilation = len(forward), len(inverse), op.stencil.dilation
    # In the checkpoint's own order, [out, in, taps], so that nothing needs transposing.
    mixers = (of_weights @ op.weight.T.reshape(-1, taps).T).reshape(planes, -1, width).transpose(0, 2, 1)

    def run(inputs: Sequence[Floats], rows: range, out: Floats, channels: slice = ALL) -> None:
        # A dilated convolution is a plain one on `dilation` interleaved clips, here side by side.
        tiles = -(-len(rows) // (hop * dilation))
        x = activated_input(op, inputs[0], rows, length=(tiles * hop + taps - 1) * dilation)
        spectra = np.empty((planes, tiles, dilation * width), np.float32)
        stretches = windows(x.reshape(-1, dilation * width), tiles, hop, size)
        np.matmul(forward, stretches, out=spectra.transpose(1, 0, 2))
        mixed = (spectra.reshape(planes, -1, width) @ mixers[..., channels]).reshape(planes, tiles, -1)
        y = (inverse @ mixed.transpose(1, 0, 2)).reshape(-1, out.shape[1])
        finish(op, y[: len(rows)], inputs, rows, out, channels)

    product_rows = max(2 * CACHED_VALUES // (planes * width), MIN_PRODUCT_ROWS)
    return Kernel(run, -(-product_rows // dilation) * dilation * hop, by_channels=True)


@cache
def _transforms(size: int, taps: int) -> tuple[Floats, Floats, Floats]:
    """Matrices for which inverse @ ((forward @ x) * (of_weights @ w)) correlates x with w."""
    time = np.arange(size)
    planes = [(wave, wave, wave / size) for wave in (np.ones(size), (-1.0) ** time)]  # DC and Nyquist
    for frequency in range(1, size // 2):
        cos, sin = np.cos(2 * np.pi * frequency * time / size), np.sin(2 * np.pi * frequency * time / size)
        planes += [
            (cos - sin, cos, (cos - sin) * 2 / size),
            (cos, sin - cos, -sin * 2 / size),
            (-sin, cos + sin, -cos * 2 / size),
        ]
    forward, of_weights, inverse = (np.array(rows, np.float32) for rows in zip(*planes, strict=True))
    return forward, of_weights[:, :taps].copy(), inverse[:, : size - taps + 1].T.copy()
