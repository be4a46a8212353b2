"""Kernels that treat each channel alone along time."""

from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.executors.cpu.rows import read, wanted, windows
from vocoder.graph.node import Node
from vocoder.graph.ops import Filter, OverlapAdd, Unfold


def fir_filter(node: Node, op: Filter) -> Kernel:
    stencil = op.stencil
    weight = np.ascontiguousarray(np.broadcast_to(op.weight, (*op.weight.shape[:2], node.channels)))

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        steps = len(stencil.steps(rows))
        source = read(inputs[0], stencil.source(rows), stencil.edge)
        taps = windows(source, steps, stencil.down, stencil.taps, stencil.dilation)
        out[:] = wanted(np.einsum("stc,tpc->spc", taps, weight).reshape(steps, -1), stencil, rows)

    return Kernel(run, cached_rows(node.channels))


def unfold(node: Node, op: Unfold) -> Kernel:
    stencil = op.stencil

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        source = read(inputs[0], stencil.source(rows), stencil.edge)
        out[:] = windows(source, len(rows), stencil.down, stencil.taps, stencil.dilation).reshape(out.shape)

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
    np.einsum("stc,tc->sc", windows(x, len(out), 1, len(weight), dilation), weight, out=out)
