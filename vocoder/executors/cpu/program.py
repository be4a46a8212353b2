"""A graph as the threads run it: where each tensor lies, and the tasks that a piece is divided into."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from vocoder.common.arrays import Array
from vocoder.executors.cpu import records
from vocoder.executors.cpu.groups import Group, grouped_levels
from vocoder.executors.cpu.lowering import PRODUCT_ROWS, Compiled
from vocoder.executors.cpu.numpy_ops import needs_all_rows
from vocoder.executors.cpu.records import LINE, Member, Memory, Place, Task
from vocoder.executors.cpu.target import pitch_of
from vocoder.graph import ops
from vocoder.graph.context import Context
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node

MIN_TASK = 1_000_000  # multiplications, about ten microseconds
NUMPY_VALUES, NUMPY_COST = 1 << 17, 100  # in a task for NumPy, and the multiplications that each is worth
CALL_ROOM = 2 * LINE


class Seat(NamedTuple):
    """A piece's share of the arena."""

    arena: int
    capacity: int
    frames: int
    wanted: range  # of frames
    # For a stream's piece: where its state lies, and after how many frames that was taken, if it has one.
    state: int = 0
    resumed: int | None = None
    beyond_settled: bool = False  # it also wants output that later frames would change


@dataclass(frozen=True)
class Work:
    """A group, ready to be divided."""

    node: Node  # its last
    cost: float  # of a row
    max_rows: int
    members: int = 0
    count: int = 0
    scratch: int = 0
    tile: int = 1
    min_rows: int = 1  # in a task. Beyond that, it is better divided by columns
    columns: int = 1
    panel: int = 1


class Program:
    state_values = 0  # floats that each piece carries over to the next

    def __init__(
        self, graph: Graph, context: Context, compiled: Mapping[Node, Compiled], joined: bool = True
    ) -> None:
        """Unless `joined`, each node is a group and is stored whole."""
        self._context, self._compiled, self._memory = context, compiled, Memory()
        # NumPy's own tensors need no padding, which would be most of a waveform's.
        self._padded = {*compiled, *(source for node in compiled for source in node.inputs), *self.copied()}
        levels = grouped_levels(graph, joined)
        stored = {group.last for level in levels for group in level}
        self.plan = plan_memory(
            [[node for group in level for node in group.nodes] for level in levels],
            lambda node: -(-node.reserved_rows * self.pitch(node) // LINE) * LINE * (node in stored),
        )
        self.thread_values = CALL_ROOM
        self.levels = [[self._prepare(group) for group in level] for level in levels[1:]]
        self.nodes = [work.node for level in self.levels for work in level]  # by a task's `group`
        self._indices = {node: index for index, node in enumerate(self.nodes)}

    def copied(self) -> Iterable[Node]:
        """The nodes that kernels copy."""
        return ()

    def pitch(self, node: Node) -> int:
        return pitch_of(node.channels) if node in self._padded else node.channels

    def tasks(self, seats: Sequence[Seat], threads: int, levels: Sequence[list[Work]] = ()) -> Array:
        """Each level's, in the order in which threads take them: the longest first."""
        ordered: list[Task] = []
        for level in levels or self.levels:
            jobs = [job for seat in seats for job in self._jobs(level, seat)]
            share = max(sum(work.cost * len(rows) for work, _, rows in jobs) / threads, MIN_TASK)
            if (
                len(jobs) > 1 and threads > 1
            ):  # jobs of several sizes end together only if their tasks are short
                share = max(share / 2, MIN_TASK)
            tasks = [task for job in jobs for task in self._divided(*job, share, len(ordered))]
            ordered += [task for _, task in sorted(tasks, key=lambda pair: -pair[0])]
        return records.table(*ordered)

    def _jobs(self, level: list[Work], seat: Seat) -> list[tuple[Work, Seat, range]]:
        return [(work, seat, self._rows(work.node, seat)) for work in level]

    def _rows(self, node: Node, seat: Seat) -> range:
        if node.per_clip or not self._context.divisible:
            return range(node.rows(seat.frames))
        halo = self._context.halo[node]
        first, stop = seat.wanted.start * node.rate + halo.start, seat.wanted.stop * node.rate + halo.stop
        return range(max(first, 0), min(stop, node.rows(seat.frames)))

    def _divided(
        self, work: Work, seat: Seat, rows: range, share: float, done: int
    ) -> Iterator[tuple[float, Task]]:
        """Tasks that cost at most `share` where the work allows it, each with its cost."""
        if not rows:
            return
        parts = max(math.ceil(round(work.cost * len(rows) / share, 2)), 1)
        down = min(parts, max(len(rows) // work.min_rows, 1))
        across = min(-(-parts // down), -(-work.columns // work.panel))
        if across > 1:  # a task too many would double the time that the level takes
            down = min(down, max(parts // across, 1))
        down *= -(-len(rows) // (work.max_rows * down))
        for first, stop in _stretches(len(rows), down, work.tile):
            for columns in _stretches(work.columns, across, work.panel):
                group = self._indices[work.node], work.members, work.count, work.scratch
                piece = seat.arena, seat.capacity, seat.state, seat.frames, work.node.rows(seat.frames)
                task = Task(*group, *piece, rows.start + first, rows.start + stop, *columns, done)
                yield work.cost * (stop - first) / across, task

    def _prepare(self, group: Group) -> Work:
        last = group.last
        if last not in self._compiled:
            rows = 1 << 40 if needs_all_rows(last.op) else max(NUMPY_VALUES // last.channels, 1)
            cost = NUMPY_COST * last.channels * (20 if isinstance(last.op, ops.Attention) else 1)
            return Work(last, cost, rows, min_rows=max(rows // 4, 1))

        *inner, _ = nodes = group.nodes
        reach = {node: group.max_rows + sum(group.halos[node]) for node in inner}
        own = plan_memory([[node] for node in nodes], lambda node: reach.get(node, 0) * self.pitch(node))

        def place(node: Node) -> Place:
            if isinstance(node.op, ops.Constant):
                return Place(records.FIXED, self._memory.rows(node.op.value))
            if node not in reach:
                return Place(records.IN_ARENA, self.plan.offsets[node])
            pitch = self.pitch(node)
            return Place(
                records.IN_THREAD, CALL_ROOM + own.offsets[node] + group.halos[node][0] * pitch, pitch
            )

        def member(node: Node) -> Member:
            places, x = [*map(place, (node, *node.inputs)), Place(), Place()], node.inputs[0]
            layer = self._memory.records(self._compiled[node].layer)
            return Member(layer, *group.halos[node], x.rate, x.extra, self._memory.records(*places))

        kernels, scratch = [self._compiled[node] for node in nodes], CALL_ROOM + own.size
        self.thread_values = max(self.thread_values, scratch + max(kernel.scratch for kernel in kernels))
        members = self._memory.records(*map(member, nodes))
        work = Work(
            last, sum(kernel.cost for kernel in kernels), group.max_rows, members, len(nodes), scratch
        )
        if inner:
            return replace(work, min_rows=max(1, *(before + after for before, after in group.halos.values())))
        layer = kernels[0].layer
        block = max(layer.block * layer.up, 1)
        work = replace(work, max_rows=block * max(group.max_rows // block, 1))
        if not layer.panel:
            return work
        work = replace(work, min_rows=PRODUCT_ROWS // 2 * max(layer.hop, 2) * layer.up, tile=kernels[0].tile)
        return replace(work, columns=layer.up * layer.pitch, panel=layer.panel)


def _stretches(length: int, count: int, unit: int) -> list[tuple[int, int]]:
    """Up to `count` of about the same length, which begin on multiples of `unit`."""
    units = -(-length // unit)
    count = min(count, units)
    return list(pairwise(min(units * index // count * unit, length) for index in range(count + 1)))
