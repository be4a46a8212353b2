"""Divides the work of a level among the threads."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from vocoder.arrays import Floats
from vocoder.executors.cpu.crew import Task
from vocoder.executors.cpu.kernel import PACKING_ROWS, Kernel
from vocoder.executors.cpu.rows import stretches

# What a task costs while it holds the GIL or waits for it, in a kernel's unit of cost.
HANDOVER = 100_000
# With fewer rows than this for each thread, they divide a product's channels instead.
MIN_ROWS = 64
MIN_CHANNELS = 64


class Job(NamedTuple):
    """The rows of one node that a piece needs."""

    kernel: Kernel
    inputs: list[Floats]
    rows: range
    out: Floats  # the whole clip

    @property
    def cost(self) -> float:
        rows = len(self.rows) + PACKING_ROWS * self.kernel.by_channels
        return rows * int(self.out.shape[1]) * self.kernel.cost


def level_steps(chains: list[list[Job]], threads: int) -> Iterator[list[Task]]:
    """One step if there are rows enough for all threads, or else one for each link of the chains."""
    links = [[[job] for job in jobs if job] for jobs in zip_longest(*chains)]
    plenty = sum(len(chain[0].rows) for chain in chains) >= MIN_ROWS * _useful(chains, threads)
    for step in [chains] if plenty else links:
        yield _tasks(sorted(step, key=_cost, reverse=True), threads)


def _tasks(chains: list[list[Job]], threads: int) -> list[Task]:
    threads, total = _useful(chains, threads), sum(map(_cost, chains))
    tasks = [
        task for chain in chains for task in _split(chain, max(round(threads * _cost(chain) / total), 1))
    ]
    return tasks if threads > 1 else [partial(_run_all, tasks)]


def _split(chain: list[Job], threads: int) -> Iterator[Task]:
    kernel, _, rows, out = chain[0]
    if len(chain) == 1 and kernel.by_channels:
        # With few rows, reading the weights takes most of the time, so each core reads only its channels'.
        blocks = max(len(rows) // (MIN_ROWS * kernel.tile_rows), 1)
        parts = min(threads // blocks, out.shape[1] // MIN_CHANNELS)
        if parts > 1:
            for block in stretches(rows, threads // parts, kernel.tile_rows):
                for part in stretches(range(out.shape[1]), parts, 16):
                    yield partial(_run_channels, chain[0], block, slice(part.start, part.stop))
            return
    count = -(-len(rows) // max(job.kernel.block_rows for job in chain))
    if kernel.tile_rows < len(rows):
        count = -(-count // threads) * threads
    for block in stretches(rows, count, kernel.tile_rows):
        yield partial(_run_rows, chain, block)


def _useful(chains: list[list[Job]], threads: int) -> int:
    """n threads take cost / n + n * HANDOVER."""
    return max(min(round(math.sqrt(sum(map(_cost, chains)) / HANDOVER)), threads), 1)


def _cost(chain: list[Job]) -> float:
    return sum(job.cost for job in chain)


def _run_rows(chain: list[Job], block: range) -> None:
    for kernel, inputs, rows, out in chain:
        own = range(max(block.start, rows.start), min(block.stop, rows.stop))
        for part in stretches(own, -(-len(own) // kernel.block_rows), kernel.tile_rows):
            kernel.run(inputs, part, out[part.start : part.stop])


def _run_channels(job: Job, block: range, channels: slice) -> None:
    job.kernel.run(job.inputs, block, job.out[block.start : block.stop, channels], channels)


def _run_all(tasks: list[Task]) -> None:
    for task in tasks:
        task()
