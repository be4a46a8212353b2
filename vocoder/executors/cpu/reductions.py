"""Kernels that reduce along an axis: softmax and the norms."""

import sys
from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.filters import filter_rows
from vocoder.executors.cpu.kernel import CACHED_VALUES, Kernel, Run, cached_rows, read
from vocoder.executors.cpu.pointwise import activate
from vocoder.graph.node import Node
from vocoder.graph.ops import GroupNorm, LayerNorm, Reduce, Softmax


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


def layer_norm(node: Node, op: LayerNorm) -> Kernel:
    weight = None if op.filter_weight is None else np.ascontiguousarray(op.filter_weight)
    gains, biases = np.atleast_2d(op.gain, op.bias)
    evenly = np.full(node.channels, 1 / node.channels, np.float32)  # a dot product is faster than `mean`

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        if weight is None or op.filter_bias is None:
            x = read(inputs[0], rows)
        else:
            filter_rows(read(inputs[0], op.stencil.source(rows)), weight, op.stencil.dilation, out)
            x = np.add(out, op.filter_bias, out=out)
        np.subtract(x, (x @ evenly)[:, None], out=out)
        out *= ((out[:, None] @ out[:, :, None])[:, 0] / node.channels + op.epsilon) ** -0.5
        variant = read(inputs[1], rows)[:, 0].astype(np.intp).clip(0, len(gains) - 1) if inputs[1:] else 0
        out *= gains[variant]
        out += biases[variant]

    return Kernel(run, 2 * cached_rows(node.channels), cost=3)


def group_norm(node: Node, op: GroupNorm) -> Kernel:
    size, step = node.channels // op.groups, cached_rows(node.channels)

    def group_means(sums: list[Floats], rows: int) -> Floats:
        """For each channel, from each block's sums. Across blocks, fp32 would drift on long clips."""
        totals = np.sum(sums, axis=0, dtype=np.float64).reshape(op.groups, size).sum(axis=1)
        return np.repeat(totals / (rows * size), size).astype(np.float32)

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        clip = inputs[0]
        blocks = [slice(start, start + step) for start in range(0, len(clip), step)]
        mean = group_means([clip.sum(axis=0, dtype=np.float64)], len(clip))
        centred = (np.subtract(clip[block], mean, out=out[block]) for block in blocks)
        variance = group_means([np.einsum("tc,tc->c", x, x) for x in centred], len(clip))
        gain = op.gain / np.sqrt(variance + np.float32(op.epsilon))
        for x in (out[block] for block in blocks):
            x *= gain
            x += op.bias
            if op.activation:
                activate(op.activation, x, x)

    return Kernel(run, sys.maxsize, tile_rows=sys.maxsize)
