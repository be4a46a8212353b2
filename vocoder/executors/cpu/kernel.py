"""The form of a NumPy kernel, and how one reads and writes the rows of a [time, channel] tensor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.graph.stencil import Edge, Stencil

# Values in a block: few enough to stay in the cache, and enough to hide the cost of handing over the GIL.
CACHED_VALUES = 1 << 16
# BLAS repacks the weights on every call, which takes as long as multiplying this many rows.
PACKING_ROWS = 16

Run = Callable[..., None]


class Kernel(NamedTuple):
    """`run(inputs, rows, out)` computes some rows from whole clips. Blocks of rows run in parallel."""

    run: Run
    block_rows: int  # the most at a time
    cost: float = 1.0  # roughly, in nanoseconds per value of `out`
    tile_rows: int = 1  # a multiple of this many wastes no work
    by_channels: bool = False  # `run` also takes `channels`, the whole panels of them that `out` holds


def cached_rows(channels: int) -> int:
    return max(CACHED_VALUES // channels, 64)


def read(x: Floats, rows: range, edge: Edge = "zero", length: int = 0) -> Floats:
    """These rows of the clip `x`, by the edge rule where they lie outside it, then zeros up to `length`."""
    if rows.start >= 0 and rows.stop <= len(x) and length <= len(rows):
        return x[rows.start : rows.stop]
    result = np.empty((max(length, len(rows)), x.shape[1]), np.float32)
    result[len(rows) :] = 0
    inside = x[max(rows.start, 0) : max(rows.stop, 0)]
    head = min(max(-rows.start, 0), len(rows))
    result[head : head + len(inside)] = inside
    for outside in filter(None, (range(head), range(head + len(inside), len(rows)))):
        source = 0 if edge == "zero" else x[_fold(np.array(outside) + rows.start, len(x), edge)]
        result[outside.start : outside.stop] = source
    return result


def _fold(rows: np.ndarray, count: int, edge: Edge) -> np.ndarray:
    last = count - 1
    return np.clip(last - abs(last - abs(rows)) if edge == "reflect" else rows, 0, last)


def stretches(rows: range, count: int, multiple: int = 1) -> list[range]:
    """`rows` in at most `count` parts of even size, which is a multiple for all but the last."""
    size = max(-(-len(rows) // (max(count, 1) * multiple)), 1) * multiple
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def sliding_rows(x: Floats, count: int, hop: int, size: int, dilation: int = 1) -> Floats:
    """A [count, size, channels] view of overlapping stretches of the rows of a contiguous array."""
    row, item = x.strides
    return np.ndarray((count, size, x.shape[1]), x.dtype, x, 0, (hop * row, dilation * row, item))


def wanted(phases: Floats, stencil: Stencil, rows: range) -> Floats:
    """The output rows among all that their steps wrote, which are [steps, up * channels]."""
    first = (rows.start + stencil.trim) % stencil.up
    return phases.reshape(len(phases) * stencil.up, -1)[first : first + len(rows)]
