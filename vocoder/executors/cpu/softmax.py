"""Softmax and its reductions, along channels or along the whole clip."""

import sys
from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import CACHED_VALUES, Kernel, Run
from vocoder.executors.cpu.rows import read
from vocoder.graph.node import Node
from vocoder.graph.ops import Reduce, Softmax


def reduce(node: Node, op: Reduce) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        x, axis = _scope(op, inputs[0], rows)
        out[:] = x.max(axis, keepdims=True) if op.kind == "max" else _sum(x, axis)

    return _kernel(node, run)


def softmax(node: Node, op: Softmax) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        x, axis = _scope(op, inputs[0], rows)
        shifted = x - x.max(axis, keepdims=True)
        terms = np.exp(shifted)
        own = slice(rows.start, rows.stop) if op.stencil.whole_clip else slice(None)
        if op.log:
            np.subtract(shifted[own], np.log(_sum(terms, axis)), out=out)
        else:
            np.divide(terms[own], _sum(terms, axis), out=out)

    return _kernel(node, run)


def _scope(op: Reduce | Softmax, clip: Floats, rows: range) -> tuple[Floats, int]:
    return (clip, 0) if op.stencil.whole_clip else (read(clip, rows), 1)


def _sum(x: Floats, axis: int) -> Floats:
    # NumPy sums pairwise only along the last axis. Along the other, fp32 would drift on long clips.
    return np.asarray(x.sum(axis, np.float32 if axis else np.float64, keepdims=True), np.float32)


def _kernel(node: Node, run: Run) -> Kernel:
    if node.op.stencil.whole_clip:
        return Kernel(run, sys.maxsize, tile_rows=sys.maxsize)
    return Kernel(run, max(1, 2 * CACHED_VALUES // node.inputs[0].channels))
