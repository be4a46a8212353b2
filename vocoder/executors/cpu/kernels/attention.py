"""Sliding attention, for a vector of queries at a time: each lane of a score is one query.

It is one kernel with few loops, and leaves all it can to the product, since each loop adds compile time.
"""

from vocoder.executors.cpu.kernels.functions import apply
from vocoder.executors.cpu.kernels.language import if_less, kernel, load, store, vector
from vocoder.executors.cpu.kernels.product import multiply
from vocoder.executors.cpu.records import LOWEST_SCORE, Call, Layer
from vocoder.executors.cpu.target import LANES
from vocoder.graph.ops import MASKED


@kernel
def attend(layer: Layer, call: Call) -> None:
    """x, y and z are keys, values and queries.

    Turns count from the first key that the first row would have, were it not for the clip's start.
    """
    pitch, size, left, queries = layer.pitch, layer.head, layer.left, call.scratch
    half, first, head = size >> 1, call.first, 0
    while first < call.stop:
        rows = call.stop - first if first + LANES > call.stop else LANES
        absent = left - first if first < left else 0
        keys, own = left - absent + rows, first * pitch + head
        earliest, turned = own - (left - absent) * pitch, queries + size * LANES

        # The keys, and behind them the queries.
        x, turns, to = call.x + earliest, layer.weights + absent * size, turned
        keys_end, scores, column = turned + keys * size, turned + (keys + rows) * size, 0
        while to < scores:
            a, b = load(x + column), load(x + half + column)
            cos, sin = load(turns + column), load(turns + half + column)
            store(to + column, a * cos - b * sin)
            store(to + half + column, b * cos + a * sin)
            column += LANES
            if column == half:
                x, turns, to, column = x + pitch, turns + size, to + size, 0
                if to == keys_end:
                    x, turns = call.z + own, layer.weights + left * size
        # A product with the identity gives each query its lane.
        multiply(queries, LANES, keys_end, 1, layer.gains, LANES, size, LANES, 1, rows, size)
        multiply(scores, LANES, turned, size, queries, LANES, keys, LANES, size, 1, 0)

        peak, total = vector(MASKED), vector(0.0)
        at, end, mask = scores, scores + keys * LANES, layer.mask + absent * LANES - scores
        while at < end:
            score = load(at) + load(at + mask)
            peak, at = if_less(peak, score, score, peak), at + LANES
        while at > scores:
            at -= LANES
            score = load(at) + load(at + mask) - peak
            store(at, if_less(score, LOWEST_SCORE, MASKED, score))
        apply(scores, LANES, scores, LANES, 0, 0, keys, LANES, layer.after, 0)
        while at < end:
            total, at = total + load(at), at + LANES
        while at > scores:
            at -= LANES
            store(at, load(at) / total)
        multiply(call.out + own, pitch, scores, 1, call.y + earliest, pitch, rows, size, 1, keys, LANES)
        head += size
        if head == pitch:
            first, head = first + rows, 0
