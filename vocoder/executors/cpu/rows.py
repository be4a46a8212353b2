"""Reading and writing stretches of a [time, channel] tensor."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.graph.stencil import Edge, Stencil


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


def windows(x: Floats, count: int, hop: int, size: int, dilation: int = 1) -> Floats:
    """A [count, size, channels] view of overlapping stretches of the rows of a contiguous array."""
    row, item = x.strides
    return np.ndarray((count, size, x.shape[1]), x.dtype, x, 0, (hop * row, dilation * row, item))


def wanted(phases: Floats, stencil: Stencil, rows: range) -> Floats:
    """The output rows among all that their steps wrote, which are [steps, up * channels]."""
    first = (rows.start + stencil.trim) % stencil.up
    return phases.reshape(len(phases) * stencil.up, -1)[first : first + len(rows)]
