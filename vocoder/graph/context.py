"""Exact context: the one mechanism behind long inputs, streams and ragged batches.

Any stretch of output can be computed from a slice of the input that reaches far enough to both sides.
An executor treats that slice as a whole clip and computes, in each layer, only the rows that the
stretch depends on. A false edge is then never read, and a true one follows each op's edge rule.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.graph.node import Features, Graph, Node
from vocoder.graph.ops import Scores
from vocoder.graph.stencil import Stencil


class State(NamedTuple):
    """The last rows of each tensor of a stream, with which its next piece computes only new ones.

    It only saves time: a piece always brings the frames to do without.
    """

    owner: object  # the executor that can read it
    values: Any  # in that executor's form
    frames: int  # the rows are those that were settled after so many of the piece's frames


@dataclass(eq=False, slots=True)
class Piece:
    """A request to fill `out`, [rows, channels], with a clip's output from row `start` on."""

    features: Features
    frames: int
    start: int
    out: Floats
    name: str = "input"  # of the clip, for messages
    streamed: bool = False  # an executor that keeps state then reads `state`, and sets `next_state`
    state: State | None = None
    next_state: State | None = None


class Context:
    """How far a graph looks to each side, and which rows of each node a piece needs."""

    def __init__(self, graph: Graph) -> None:
        self.output, self._graph = graph.output, graph
        self._nodes = nodes = [node for node in graph.nodes if not node.per_clip]
        # False if an op spans the clip, which then cannot be cut into pieces.
        self.divisible = not any(node.op.stencil.whole_clip for node in graph.nodes)
        # A slice must begin a multiple of this many frames into its clip, or attention's segments would
        # shift.
        self.period = math.lcm(*(_period(source, s) for node in nodes for source, s in _reads(node)))
        self.max_frames = min(map(_max_frames, nodes))  # that the graph itself has room for
        # Rows that a node must provide around a frame boundary of the output, which is at 0.
        self.halo = self._needs(range(0))
        # The rows, counted from frames * rate, before which no further frame can change anything.
        self.settled: dict[Node, int] = {}
        settled = self.settled
        for node in nodes:
            settled[node] = min([node.extra, *(s.settled(settled[source]) for source, s in _reads(node))])

        # Input frames that a piece needs on each side of its wanted ones.
        self.before = max(-(halo.start // node.rate) for node, halo in self.halo.items())
        self.after = max(-((node.extra - halo.stop) // node.rate) for node, halo in self.halo.items())
        # Output rows, counted back from frames * rate, that a further frame could still change.
        self.lookahead = -settled[graph.output]
        # Frames' worth of room that the longest tensor needs beyond the clip's own frames.
        self.overhang = max(-(-node.extra // node.rate) for node in nodes)
        self.min_frames = max(1, *map(_min_frames, nodes))
        # A state needs a clip this long: in a shorter one, an edge could be copied from an unsettled row.
        edges = [(x, s) for node in nodes for x, s in _reads(node) if s.edge != "zero"]
        self.state_frames = max([1, *(-((settled[x] - s.left - 1) // x.rate) for x, s in edges)])
        # Where a stream without a state resumes. It is negative if padding settles rows before any frame.
        self.first_frame = min(0, *(-rows // node.rate for node, rows in settled.items()))

    @cached_property
    def history(self) -> dict[Node, range]:
        """The settled rows of each node that later rows still read, counted from frames * rate."""
        first = dict(self.settled)
        for node in self._nodes:
            for source, stencil in _reads(node):
                row = self.settled[node]
                first[source] = min(first[source], stencil.source(range(row, row + 1)).start)
        return {n: rows for n in self._nodes if (rows := range(first[n], self.settled[n]))}

    def is_settled(self, piece: Piece) -> bool:
        """Whether no later frame can change the output that the piece asks for."""
        return piece.start + len(piece.out) <= piece.frames * self.output.rate - self.lookahead

    def new_frames(self, piece: Piece) -> int:
        """Of a streamed piece: those that its state does not cover."""
        return piece.frames - (piece.state.frames if piece.state else self.first_frame)

    def output_rows(self, frames: int) -> int:
        """Refuses a clip that is too short for the graph."""
        if frames < self.min_frames:
            raise VocoderError(f"This model needs at least {self.min_frames} frames, not {frames}.")
        return self.output.rows(frames)

    def wanted_frames(self, piece: Piece) -> range:
        """The output frames that hold the piece's rows."""
        rate = self.output.rate
        return range(piece.start // rate, -(-(piece.start + len(piece.out)) // rate))

    def rows(self, piece: Piece) -> dict[Node, range]:
        """The rows of each node that the piece depends on. Wanted frames plus halo always cover them."""
        needs = self._needs(range(piece.start, piece.start + len(piece.out)))
        inside = {n: range(max(r.start, 0), min(r.stop, n.rows(piece.frames))) for n, r in needs.items()}
        return {node: inside.get(node, range(1)) for node in self._graph.nodes}

    @property
    def margin(self) -> int:
        """The most frames that a piece needs besides its wanted ones."""
        return self.before + self.after + self.overhang + self.period - 1

    def origin(self, first: int, frames: int) -> int:
        """Where a slice of a clip of `frames` must begin, to give the output from frame `first` on."""
        return max(0, min(first - self.before, frames - self.min_frames)) // self.period * self.period

    def cut(self, whole: Piece, max_frames: int) -> Iterator[Piece]:
        """`whole` as pieces of even size that each hold at most `max_frames`, overhang included."""
        if not len(whole.out):
            return
        if not self.divisible:
            self._require_whole(whole, max_frames - self.overhang)
        fits = whole.frames + self.overhang <= max_frames
        if fits and (whole.streamed or len(whole.out) == self.output.rows(whole.frames)):
            yield whole
            return
        wanted, rate = self.wanted_frames(whole), self.output.rate
        count = 1 if fits else -(-len(wanted) // (max_frames - self.margin))
        for index in range(count):
            first = wanted.start + len(wanted) * index // count
            last = wanted.start + len(wanted) * (index + 1) // count
            origin = self.origin(first, whole.frames)
            start, end = max(first * rate, whole.start), min(last + self.after, whole.frames)
            yield Piece(
                self._graph.part(whole.features, origin, end),
                end - origin,
                start - origin * rate,
                whole.out[start - whole.start : last * rate - whole.start],
            )

    def _require_whole(self, piece: Piece, max_frames: int) -> None:
        reason = "This model decodes a clip whole"
        if len(piece.out) != self.output.rows(piece.frames):
            raise VocoderError(f"{reason}, so it cannot decode a part of one.")
        if piece.frames > self.max_frames:
            raise VocoderError(
                f"{reason}, and without fusion it takes {self.max_frames} frames at most, "
                f"not {piece.frames}. Use a shorter clip, or the fused path."
            )
        if piece.frames > max_frames:
            raise VocoderError(
                f"{reason}, and the device holds {max_frames} frames at most, not {piece.frames}. "
                "Split the clip, or use --device cpu."
            )

    def _needs(self, output_rows: range) -> dict[Node, range]:
        needs = {self.output: output_rows}
        for node in reversed(self._nodes):
            for source, stencil in _reads(node):
                needed = stencil.source(needs[node])
                known = needs.get(source, needed)
                needs[source] = range(min(known.start, needed.start), max(known.stop, needed.stop))
        return needs


def _reads(node: Node) -> Iterator[tuple[Node, Stencil]]:
    for index, source in enumerate(node.inputs):
        if not (source.is_constant or source.per_clip):
            yield source, node.op.reads(index)


def _period(source: Node, stencil: Stencil) -> int:
    return stencil.period // math.gcd(stencil.period, source.rate)


def _max_frames(node: Node) -> int:
    """Scores of the whole clip have a fixed number of channels, one for each key."""
    if isinstance(node.op, Scores) and node.op.stencil.whole_clip:
        keys = node.inputs[0]
        return (node.channels - keys.extra) // keys.rate
    return sys.maxsize


def _min_frames(node: Node) -> int:
    """Every tensor needs a row, and a reflection needs the rows that it mirrors."""
    needs = [(node, 1), *((x, stencil.left + 1) for x, stencil in _reads(node) if stencil.edge == "reflect")]
    return max(-((x.extra - rows) // x.rate) for x, rows in needs)
