"""Attention: its primitive steps, and the fused form over a whole clip."""

from collections.abc import Iterator, Sequence

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows, read
from vocoder.graph.node import Node
from vocoder.graph.ops import MASKED, Attention, Rotary, Scores, WeightedSum
from vocoder.graph.stencil import Stencil

QUERIES = 384  # per block: enough to pay for BLAS repacking all keys and values
# A key this far below the best has no weight to speak of. Further down lie subnormals, which stall BLAS.
LOWEST_SCORE = -60.0
PRODUCT_COST = 10.0  # for a few hundred keys. With more, a clip has work for every core anyway


def rotary(node: Node, op: Rotary) -> Kernel:
    period, half = op.cos.shape

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        places = np.arange(rows.start, rows.stop)[:, None] % period
        cos, sin = op.cos[places], op.sin[places]
        x, y = (part.reshape(len(rows), -1, 2, half) for part in (read(inputs[0], rows), out))
        y[:, :, 0] = x[:, :, 0] * cos - x[:, :, 1] * sin
        y[:, :, 1] = x[:, :, 1] * cos + x[:, :, 0] * sin

    return Kernel(run, cached_rows(node.channels))


def scores(node: Node, op: Scores) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        k, q = inputs
        queries = op.stencil.steps(rows)
        result = np.full((len(queries), op.heads, node.channels), MASKED, np.float32)
        for part, keys in _segments(op.stencil, queries, len(k)):
            product = _by_head(read(q, queries)[part], op.heads) @ _by_head(k[keys], op.heads).swapaxes(1, 2)
            result[part, :, : product.shape[2]] = product.swapaxes(0, 1) * op.scale
        out[:] = result.reshape(-1, node.channels)[rows.start % op.heads :][: len(rows)]

    return Kernel(run, QUERIES * op.heads, cost=PRODUCT_COST)


def weighted_sum(node: Node, op: WeightedSum) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        v, weights = inputs[0], read(inputs[1], op.reads(1).source(rows)).reshape(len(rows), -1)
        for part, keys in _segments(op.stencil, rows, len(v)):
            sums = _by_head(weights[part], op.heads)[:, :, : len(v[keys])] @ _by_head(v[keys], op.heads)
            out[part] = sums.swapaxes(0, 1).reshape(-1, node.channels)

    return Kernel(run, QUERIES, cost=PRODUCT_COST)


def attention(node: Node, op: Attention) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        q, k, v = inputs
        terms = (read(q, rows) * op.scale) @ k.T
        terms -= terms.max(axis=1, keepdims=True)
        np.exp(np.maximum(terms, LOWEST_SCORE, out=terms), out=terms)
        np.matmul(terms, v, out=out)
        out /= terms.sum(axis=1, keepdims=True)

    return Kernel(run, QUERIES, cost=PRODUCT_COST)


def _segments(stencil: Stencil, queries: range, length: int) -> Iterator[tuple[slice, slice]]:
    """For each segment that the queries touch: its part of them, and its rows of the clip."""
    size = length if stencil.whole_clip else stencil.period
    for start in range(queries.start // size * size, queries.stop, size):
        yield slice(max(start - queries.start, 0), start + size - queries.start), slice(start, start + size)


def _by_head(x: Floats, heads: int) -> Floats:
    """[heads, rows, head size]"""
    return x.reshape(len(x), heads, -1).swapaxes(0, 1)
