"""The program for a stream's short pieces, which computes only new rows and carries the last ones over."""

from collections.abc import Iterable, Mapping

from vocoder.executors.cpu import records
from vocoder.executors.cpu.lowering import IDENTITY, Compiled, lower
from vocoder.executors.cpu.program import Program, Seat, Work
from vocoder.executors.cpu.records import LINE, Member, Place
from vocoder.graph.context import Context
from vocoder.graph.node import Graph, Node


class StreamProgram(Program):
    """It has no groups, since a short piece fits the cache anyway and a group would repeat its halo."""

    def __init__(self, graph: Graph, context: Context, compiled: Mapping[Node, Compiled]) -> None:
        super().__init__(graph, context, compiled, joined=False)
        # Rows come back beside the node's new ones, and are saved while its readers run.
        self._restores: dict[Node, Work] = {}
        self._saves: dict[Node, list[Work]] = {}  # by the first node of their level
        for level, following in zip(self.levels, self.levels[1:], strict=False):
            for node in (work.node for work in level if work.node in context.history):
                state = Place(records.IN_STATE, self.state_values, self.pitch(node))
                arena = Place(records.IN_ARENA, self.plan.offsets[node])
                self._restores[node] = self._copy(node, arena, state)
                self._saves.setdefault(following[0].node, []).append(self._copy(node, state, arena))
                self.state_values += -(-len(context.history[node]) * self.pitch(node) // LINE) * LINE

    def copied(self) -> Iterable[Node]:
        return (node for node in self._context.history if node.inputs)

    def _copy(self, node: Node, to: Place, source: Place) -> Work:
        layer = self._memory.records(lower(node.apply(IDENTITY), self._memory).layer)
        places = self._memory.records(to, source, Place(), Place())
        rows = len(self._context.history[node])  # always one task, since its first row locates the state
        member = self._memory.records(Member(layer, 0, 0, node.rate, node.extra, places))
        return Work(node, self.pitch(node), rows, member, count=1, min_rows=rows)

    def _jobs(self, level: list[Work], seat: Seat) -> list[tuple[Work, Seat, range]]:
        copies = [(work, seat.frames) for work in self._saves.get(level[0].node, ())]
        if seat.resumed is not None:
            copies += [
                (self._restores[work.node], seat.resumed) for work in level if work.node in self._restores
            ]
        jobs = super()._jobs(level, seat)
        for work, frames in copies:
            rows, end = self._context.history[work.node], frames * work.node.rate
            jobs.append((work, seat, range(end + rows.start, end + rows.stop)))
        return jobs

    def _rows(self, node: Node, seat: Seat) -> range:
        if node.per_clip:
            return range(1)
        context, wanted = self._context, super()._rows(node, seat)
        settled = seat.frames * node.rate + context.settled[node]
        if seat.resumed is None:  # what the state needs may begin before what is wanted
            frame = min(seat.wanted.start, seat.frames + -context.lookahead // context.output.rate)
            first = frame * node.rate + context.halo[node].start
        else:
            first = seat.resumed * node.rate + context.settled[node]
        return range(max(first, 0), max(settled, wanted.stop) if seat.beyond_settled else settled)
