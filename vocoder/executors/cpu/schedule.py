"""Groups nodes into chains, and divides the chains of a level among the threads.

Every NumPy call hands the GIL over, and busy threads manage only 30,000 to 100,000 of them a second. So more
threads need larger blocks, and little work is best left to few threads.
"""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import PACKING_ROWS, Kernel, stretches
from vocoder.executors.cpu.matrix import PANEL
from vocoder.executors.cpu.threads import Call
from vocoder.graph.node import Graph, Node
from vocoder.graph.stencil import POINTWISE

# Nodes that a block of rows can pass through, one after another, without waiting for any other block.
Chain = list[Node]
# Nanoseconds for which one run of a kernel keeps other threads from the GIL: ten calls that each wake one.
HANDOVER = 250_000
# A product with fewer rows than this for each thread is divided by its channels instead.
MIN_ROWS = 4 * PACKING_ROWS
MIN_CHANNELS = 64


def chained_levels(graph: Graph, longest: int) -> list[list[Chain]]:
    """As `graph.levels`, with chains for nodes. The inputs stand alone."""
    levels = [[[node] for node in graph.inputs.values()]]
    place = {chain[0]: (0, index) for index, chain in enumerate(levels[0])}  # level, and chain within it
    for node in (node for node in graph.nodes if node.inputs):
        sources = [(place[x], node.op.reads(index)) for index, x in enumerate(node.inputs) if x in place]
        level, index = max(at for at, _ in sources)
        chain = levels[level][index]
        local = all((at, stencil) == ((level, index), POINTWISE) for at, stencil in sources if at[0] == level)
        # A whole-clip op may be a single block, which would hold the rest of its chain to one core.
        has_room = level > 0 and len(chain) < longest and not chain[0].op.stencil.whole_clip
        if not (local and has_room and node.rate == chain[0].rate and node.op.stencil == POINTWISE):
            level += 1
            if level == len(levels):
                levels.append([])
            index = len(levels[level])
            levels[level].append([])
        levels[level][index].append(node)
        place[node] = level, index
    return levels


class Work(NamedTuple):
    """The rows of one node that a piece needs."""

    kernel: Kernel
    inputs: list[Floats]
    rows: range
    out: Floats  # the whole clip


def level_steps(chains: list[list[Work]], threads: int) -> Iterator[list[Call]]:
    """One step if there are rows enough for all threads, or else one for each link of the chains."""
    rows = sum(len(chain[0].rows) // _rows_per_product(chain[0].kernel) for chain in chains)
    if rows >= MIN_ROWS * threads or rows >= MIN_ROWS * _useful(chains, threads):
        yield _calls(chains, threads)
    else:
        for links in zip_longest(*chains):
            yield _calls([[work] for work in links if work], threads)


def _calls(chains: list[list[Work]], threads: int) -> list[Call]:
    """One for each useful thread. They take blocks from one list, the costliest first, to end together."""
    threads, costs = _useful(chains, threads), list(map(_cost, chains))
    blocks: list[Call] = []
    for cost, chain in sorted(zip(costs, chains, strict=True), key=lambda pair: -pair[0]):
        if cost:
            blocks += _blocks(chain, threads, share=max(round(threads * cost / sum(costs)), 1))
    return [partial(_drain, iter(blocks))] * min(threads, len(blocks))


def _blocks(chain: list[Work], threads: int, share: int) -> Iterator[Call]:
    """The chain's blocks. Their number is a multiple of `share`, the threads that it can keep busy."""
    kernel, _, rows, out = chain[0]
    if len(chain) == 1 and kernel.by_channels:
        # With few rows, reading the weights takes most of the time, so each core reads only its channels'.
        parts = min(share // max(len(rows) // (MIN_ROWS * kernel.tile_rows), 1), out.shape[1] // MIN_CHANNELS)
        if parts > 1:
            for block in stretches(rows, share // parts, kernel.tile_rows):
                for part in stretches(range(out.shape[1]), parts, PANEL):
                    channels = slice(part.start, part.stop)
                    yield partial(
                        kernel.run, chain[0].inputs, block, out[block.start : block.stop, channels], channels
                    )
            return
    sizes = [max(work.kernel.block_rows, int(threads * HANDOVER / _row_cost(work))) for work in chain]
    for block in stretches(rows, -(-len(rows) // (max(sizes) * share)) * share, kernel.tile_rows):
        yield partial(_run_chain, chain, sizes, block)


def _rows_per_product(kernel: Kernel) -> int:
    """The output rows that one row of a matrix product gives."""
    return kernel.tile_rows if kernel.by_channels else 1


def _useful(chains: list[list[Work]], threads: int) -> int:
    """The number of threads n that minimises the time, cost / n + n * handovers."""
    handovers = HANDOVER * max(map(len, chains))
    return max(min(math.ceil(math.sqrt(sum(map(_cost, chains)) / handovers)), threads), 1)


def _cost(chain: list[Work]) -> float:
    return sum(
        (len(work.rows) + PACKING_ROWS * work.kernel.by_channels) * _row_cost(work)
        for work in chain
        if work.rows
    )


def _row_cost(work: Work) -> float:
    return work.kernel.cost * int(work.out.shape[1])


def _run_chain(chain: list[Work], sizes: list[int], block: range) -> None:
    for (kernel, inputs, rows, out), size in zip(chain, sizes, strict=True):
        own = range(max(block.start, rows.start), min(block.stop, rows.stop))
        for part in stretches(own, -(-len(own) // size), kernel.tile_rows):
            kernel.run(inputs, part, out[part.start : part.stop])


def _drain(blocks: Iterator[Call]) -> None:
    try:
        for block in blocks:
            block()
    finally:
        deque(blocks, maxlen=0)  # after an error or Ctrl-C, the other threads stop too
