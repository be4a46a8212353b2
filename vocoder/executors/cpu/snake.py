"""The anti-aliased snake kernel."""

from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.executors.cpu.pointwise import activate
from vocoder.executors.cpu.rows import read, windows
from vocoder.graph.layers import upsampling_phases
from vocoder.graph.node import Node
from vocoder.graph.ops import AliasFreeSnake, Snake

# A filter runs as a banded matrix on this many rows at a time: zeros and all, BLAS beats a pass per tap.
BAND = 8


def alias_free_snake(node: Node, op: AliasFreeSnake) -> Kernel:
    up = _banded(upsampling_phases(op.lowpass)[:, :, 0].T, stride=1)
    down = _banded(op.lowpass[None], stride=2)
    # Tiled, because NumPy broadcasts slowly over a short last axis.
    snake = Snake(np.tile(op.snake.alpha, 2 * BAND), np.tile(op.snake.inv_beta, 2 * BAND))

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        clip = inputs[0]
        bands = -(-len(rows) // BAND)
        x = read(clip, op.stencil.source(rows), "repeat", length=(bands + 1) * BAND + 5)
        doubled = (up @ windows(x, bands + 1, BAND, up.shape[1])).reshape(bands + 1, -1)
        activate(snake, doubled, doubled)
        y = doubled.reshape(-1, node.channels)
        # y starts at doubled row 2 * rows.start - 5. Outside the clip, the downsampler repeats its edges.
        first, last = 5 - 2 * rows.start, 2 * (len(clip) - rows.start) + 4
        if first > 0:
            y[:first] = y[first]
        if last < len(y):
            y[last:] = y[last]
        stretches = windows(y, bands, 2 * BAND, down.shape[1])
        if len(rows) % BAND:
            out[:] = (down @ stretches).reshape(-1, node.channels)[: len(rows)]
        else:
            np.matmul(down, stretches, out=out.reshape(bands, BAND, -1))

    return Kernel(run, cached_rows(node.channels) // BAND * BAND, cost=5, tile_rows=BAND)


def _banded(phases: Floats, stride: int) -> Floats:
    """The matrix that applies a [phases, taps] filter at BAND steps, `stride` rows apart."""
    count, taps = phases.shape
    matrix = np.zeros((BAND, count, (BAND - 1) * stride + taps), np.float32)
    for step in range(BAND):
        matrix[step, :, step * stride : step * stride + taps] = phases
    return matrix.reshape(BAND * count, -1)
