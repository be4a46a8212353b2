"""Divides the work of a level among the threads.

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
from vocoder.executors.cpu.crew import Task
from vocoder.executors.cpu.kernel import PACKING_ROWS, Kernel
from vocoder.executors.cpu.matrix import PANEL
from vocoder.executors.cpu.rows import stretches

# Nanoseconds for which one run of a kernel keeps other threads from the GIL: ten calls that each wake one.
HANDOVER = 250_000
# A product with fewer rows than this for each thread is divided by its channels instead.
MIN_ROWS = 4 * PACKING_ROWS
MIN_CHANNELS = 64


class Job(NamedTuple):
    """The rows of one node that a piece needs."""

    kernel: Kernel
    inputs: list[Floats]
    rows: range
    out: Floats  # the whole clip


def level_steps(chains: list[list[Job]], threads: int) -> Iterator[list[Task]]:
    """One step if there are rows enough for all threads, or else one for each link of the chains."""
    rows = sum(len(chain[0].rows) // _rows_per_product(chain[0].kernel) for chain in chains)
    if rows >= MIN_ROWS * threads or rows >= MIN_ROWS * _useful(chains, threads):
        yield _tasks(chains, threads)
    else:
        for links in zip_longest(*chains):
            yield _tasks([[job] for job in links if job], threads)


def _tasks(chains: list[list[Job]], threads: int) -> list[Task]:
    """One for each useful thread. They take blocks from one list, the dearest first so as to end together."""
    threads, costs = _useful(chains, threads), list(map(_cost, chains))
    blocks: list[Task] = []
    for cost, chain in sorted(zip(costs, chains, strict=True), key=lambda pair: -pair[0]):
        if cost:
            blocks += _blocks(chain, threads, share=max(round(threads * cost / sum(costs)), 1))
    return [partial(_drain, iter(blocks))] * min(threads, len(blocks))


def _blocks(chain: list[Job], threads: int, share: int) -> Iterator[Task]:
    """A multiple of `share`, the threads that this chain can keep busy."""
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
    sizes = [max(job.kernel.block_rows, int(threads * HANDOVER / _row_cost(job))) for job in chain]
    for block in stretches(rows, -(-len(rows) // (max(sizes) * share)) * share, kernel.tile_rows):
        yield partial(_run_chain, chain, sizes, block)


def _rows_per_product(kernel: Kernel) -> int:
    """The output rows that one row of a matrix product gives."""
    return kernel.tile_rows if kernel.by_channels else 1


def _useful(chains: list[list[Job]], threads: int) -> int:
    """n threads take cost / n + n * handovers."""
    handovers = HANDOVER * max(map(len, chains))
    return max(min(math.ceil(math.sqrt(sum(map(_cost, chains)) / handovers)), threads), 1)


def _cost(chain: list[Job]) -> float:
    return sum(
        (len(job.rows) + PACKING_ROWS * job.kernel.by_channels) * _row_cost(job) for job in chain if job.rows
    )


def _row_cost(job: Job) -> float:
    return job.kernel.cost * int(job.out.shape[1])


def _run_chain(chain: list[Job], sizes: list[int], block: range) -> None:
    for (kernel, inputs, rows, out), size in zip(chain, sizes, strict=True):
        own = range(max(block.start, rows.start), min(block.stop, rows.stop))
        for part in stretches(own, -(-len(own) // size), kernel.tile_rows):
            kernel.run(inputs, part, out[part.start : part.stop])


def _drain(blocks: Iterator[Task]) -> None:
    try:
        for block in blocks:
            block()
    finally:
        deque(blocks, maxlen=0)  # after an error or Ctrl-C, the other threads stop too
