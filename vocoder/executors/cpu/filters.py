"""Kernels that treat each channel alone along time, and the layer norm that may follow one."""

from collections.abc import Sequence

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.executors.cpu.rows import read, wanted, windows
from vocoder.graph.node import Node
from vocoder.graph.ops import Filter, LayerNorm, OverlapAdd
from vocoder.graph.stencil import Stencil


def fir_filter(node: Node, op: Filter) -> Kernel:
    weight = np.ascontiguousarray(np.broadcast_to(op.weight, (*op.weight.shape[:2], node.channels)))

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        out[:] = _filtered(inputs[0], weight, op.stencil, rows)

    return Kernel(run, cached_rows(node.channels))


def layer_norm(node: Node, op: LayerNorm) -> Kernel:
    weight = None if op.filter_weight is None else np.ascontiguousarray(op.filter_weight[:, None])

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        if weight is None or op.filter_bias is None:
            x = read(inputs[0], rows)
        else:
            x = _filtered(inputs[0], weight, op.stencil, rows) + op.filter_bias
        np.subtract(x, x.mean(axis=1, keepdims=True), out=out)
        out *= (np.vecdot(out, out)[:, None] / node.channels + op.epsilon) ** -0.5
        out *= op.gain
        out += op.bias

    return Kernel(run, 2 * cached_rows(node.channels))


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


def _filtered(x: Floats, weight: Floats, stencil: Stencil, rows: range) -> Floats:
    steps = len(stencil.steps(rows))
    source = read(x, stencil.source(rows), stencil.edge)
    taps = windows(source, steps, stencil.down, stencil.taps, stencil.dilation)
    return wanted(np.einsum("stc,tpc->spc", taps, weight).reshape(steps, -1), stencil, rows)
