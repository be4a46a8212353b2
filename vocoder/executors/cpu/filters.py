"""Kernels that filter each channel alone."""

from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows, read, sliding_rows, wanted
from vocoder.executors.cpu.pointwise import activate, activated
from vocoder.graph.layers import upsampling_phases
from vocoder.graph.node import Node
from vocoder.graph.ops import AliasFreeSnake, DepthwiseConv, Filter, OverlapAdd, Snake, Unfold

# A filter runs as a banded matrix on this many rows at a time: zeros and all, BLAS beats a pass per tap.
BAND = 8


def fir_filter(node: Node, op: Filter) -> Kernel:
    stencil = op.stencil
    weight = np.ascontiguousarray(np.broadcast_to(op.weight, (*op.weight.shape[:2], node.channels)))

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        steps = len(stencil.steps(rows))
        source = read(inputs[0], stencil.source(rows), stencil.edge)
        taps = sliding_rows(source, steps, stencil.down, stencil.taps, stencil.dilation)
        out[:] = wanted(np.einsum("stc,tpc->spc", taps, weight).reshape(steps, -1), stencil, rows)

    return Kernel(run, cached_rows(node.channels))


def unfold(node: Node, op: Unfold) -> Kernel:
    stencil = op.stencil

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        source = read(inputs[0], stencil.source(rows), stencil.edge)
        out[:] = sliding_rows(source, len(rows), stencil.down, stencil.taps, stencil.dilation).reshape(
            out.shape
        )

    return Kernel(run, cached_rows(node.channels))


def overlap_add(node: Node, op: OverlapAdd) -> Kernel:
    stencil, hop = op.stencil, op.stencil.up

    def summed(frames: Floats, rows: range) -> Floats:
        x, steps = read(frames, stencil.source(rows)), len(stencil.steps(rows))
        total = np.zeros((steps, hop), np.float32)
        for tap in range(stencil.taps):
            start = (stencil.taps - 1 - tap) * hop
            part = x[tap : tap + steps, start : start + hop]
            total[:, : part.shape[1]] += part
        return wanted(total, stencil, rows)

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        np.divide(
            summed(inputs[0], rows), summed(np.broadcast_to(op.envelope, inputs[0].shape), rows), out=out
        )

    return Kernel(run, cached_rows(1))


def filter_rows(x: Floats, weight: Floats, dilation: int, out: Floats) -> None:
    """A filter that keeps the rate. `weight` is [taps, channels], and `x` the rows that `out` reads."""
    np.einsum("stc,tc->sc", sliding_rows(x, len(out), 1, len(weight), dilation), weight, out=out)


def depthwise_conv(node: Node, op: DepthwiseConv) -> Kernel:
    stencil, weight = op.stencil, np.ascontiguousarray(op.weight)
    snakes = bool(op.before) + bool(op.after)

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        x = read(inputs[0], stencil.source(rows))
        filter_rows(activated(op.before, x) if op.before else x, weight, stencil.dilation, out)
        out += op.bias
        if op.after:
            activate(op.after, out, out)

    return Kernel(run, max(cached_rows(node.channels), 4 * stencil.span), cost=2 + 2.5 * snakes)


def alias_free_snake(node: Node, op: AliasFreeSnake) -> Kernel:
    up = _banded(upsampling_phases(op.lowpass)[:, :, 0].T, stride=1)
    down = _banded(op.lowpass[None], stride=2)
    # Tiled, because NumPy broadcasts slowly over a short last axis.
    snake = Snake(np.tile(op.snake.alpha, 2 * BAND), np.tile(op.snake.inv_beta, 2 * BAND))

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        clip = inputs[0]
        bands = -(-len(rows) // BAND)
        x = read(clip, op.stencil.source(rows), "repeat", length=(bands + 1) * BAND + 5)
        doubled = (up @ sliding_rows(x, bands + 1, BAND, up.shape[1])).reshape(bands + 1, -1)
        activate(snake, doubled, doubled)
        y = doubled.reshape(-1, node.channels)
        # y starts at doubled row 2 * rows.start - 5. Outside the clip, the downsampler repeats its edges.
        first, last = 5 - 2 * rows.start, 2 * (len(clip) - rows.start) + 4
        if first > 0:
            y[:first] = y[first]
        if last < len(y):
            y[last:] = y[last]
        stretches = sliding_rows(y, bands, 2 * BAND, down.shape[1])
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
