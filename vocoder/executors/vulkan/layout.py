"""Where a chunk's tensors lie in the arena and in the host's buffers, and which of their rows it computes."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from vocoder.executors.vulkan.chunks import Shape
from vocoder.executors.vulkan.kernels.kernel import (
    Argument,
    Kernel,
    Routine,
    Rows,
    Scratch,
    Target,
    Tensor,
    Whole,
)
from vocoder.graph.context import Context, Piece
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node

_FIRST_ROW_HALO = range(-(1 << 24), 0)  # makes every piece compute row 0, where a per-clip vector lies


class Lowered(NamedTuple):
    """A graph's kernels. Integer inputs have none: their readers take them from the upload buffer."""

    graph: Graph
    context: Context
    target: Target
    kernels: Mapping[Node, Kernel | Routine]
    levels: Sequence[Sequence[Node]]


class Sizes(NamedTuple):
    """In bytes."""

    arena: int = 0
    inputs: int = 0
    outputs: int = 0


class Layout:
    """Pieces lie end to end, in `capacity` frames of every tensor."""

    def __init__(self, lowered: Lowered, capacity: int) -> None:
        self._lowered, self.capacity = lowered, capacity
        inputs, output = lowered.graph.inputs.values(), lowered.graph.output
        self.plan = plan_memory(lowered.levels, lambda node: self._bytes(node) + self._scratch_bytes(node))
        *offsets, words = accumulate((self.reserved_rows(x) * x.channels for x in inputs), initial=0)
        self.input_offsets = dict(zip(inputs, offsets, strict=True))  # in 32-bit words
        self.sizes = Sizes(self.plan.size, 4 * words, 4 * self.reserved_rows(output) * output.channels)

    def table(self, chunk: Sequence[Piece]) -> list[tuple[int, int, int, int]]:
        """Each piece's entry, as in shaders/kernel.glsl."""
        context, entries, base = self._lowered.context, [], 0
        for piece in chunk:
            wanted = context.wanted_frames(piece)
            entries.append((piece.frames, wanted.start, wanted.stop, base))
            base += piece.frames + context.overhang
        return entries

    def reserved_rows(self, node: Node) -> int:
        return self.capacity * node.reserved_rows

    def shift(self, node: Node) -> int:
        """Rows from the start of the node's memory to its address."""
        return 0

    def halo(self, node: Node) -> range:
        return _FIRST_ROW_HALO if node.per_clip else self._lowered.context.halo[node]

    def rows(self, node: Node, shape: Shape) -> int:
        """The most rows of `node` that a piece computes."""
        if node.per_clip:
            return 1
        halo = self.halo(node)
        return max(1, min(shape.frames * node.rate, shape.wanted * node.rate + halo.stop - halo.start))

    def tensor(self, node: Node) -> Tensor:
        """To a shader, a per-clip vector is the first row of a tensor at the frame rate."""
        return Tensor(
            self._address(node), node.reserved_rows, 0 if node.per_clip else node.extra, node.channels
        )

    def uploaded(self, node: Node) -> Tensor:
        """An input as it lies in the upload buffer."""
        return self.tensor(node)._replace(at=self.input_offsets[node] + self.shift(node))

    def scratch(self, node: Node) -> range:
        """The bytes that follow the node's tensor in the arena."""
        start = self.plan.offsets[node] + self._bytes(node)
        return range(start, start + self._scratch_bytes(node))

    def scratch_address(self, node: Node) -> int:
        return self._address(node) + self._bytes(node) // 16

    def words(self, argument: Argument) -> Sequence[int | float]:
        """The push constants that a kernel's argument stands for."""
        match argument:
            case Node():
                return [self._address(argument)]
            case Scratch(node):
                return [self.scratch_address(node)]
            case Rows(node):
                return [self.reserved_rows(node)]
            case Whole(node):
                return self.tensor(node)
        return [argument]

    def _address(self, node: Node) -> int:
        if node.is_constant:
            return 0
        if node.is_integer:
            return self.input_offsets[node] + self.shift(node)
        if node is self._lowered.graph.output:
            return self.shift(node) * node.channels
        return (self.plan.offsets[node] + self.shift(node) * self._lowered.target.row_bytes(node)) // 16

    def _bytes(self, node: Node) -> int:
        """The output goes straight to the host, and takes no room in the arena."""
        in_arena = node is not self._lowered.graph.output
        return in_arena * self.reserved_rows(node) * self._lowered.target.row_bytes(node)

    def _scratch_bytes(self, node: Node) -> int:
        return self.reserved_rows(node) * self._lowered.kernels[node].scratch_bytes // node.reserved_rows


class StreamLayout(Layout):
    """Each of `pieces` has a seat in every tensor: its history, and then the rows that `frames` settle."""

    def __init__(self, lowered: Lowered, frames: int, pieces: int) -> None:
        self._frames, self._pieces, self._context = frames, pieces, lowered.context
        # Kernels assume that tensors with the same rows have the same gap. A per-clip vector is all gap.
        self._gaps = {0: 1}
        for node, rows in self._context.history.items():
            self._gaps[node.rate] = max(self._gaps.get(node.rate, 0), len(rows))
        super().__init__(lowered, frames * pieces)
        # A kernel may read rows that it does not use, up to the clip's end, which lies beyond the seat.
        beyond = (
            (node.extra - settled) * lowered.target.row_bytes(node)
            for node, settled in self._context.settled.items()
        )
        self.sizes = self.sizes._replace(arena=self.sizes.arena + max(beyond))

    def table(self, chunk: Sequence[Piece]) -> list[tuple[int, int, int, int]]:
        """The wanted frames are those that came since the state was saved."""
        firsts = (piece.frames - self._context.new_frames(piece) for piece in chunk)
        return [
            (piece.frames, first, piece.frames, index * self._frames - first)
            for index, (piece, first) in enumerate(zip(chunk, firsts, strict=True))
        ]

    def reserved_rows(self, node: Node) -> int:
        return self._pieces * (self._frames * node.rate + self._gaps.get(node.rate, 0))

    def shift(self, node: Node) -> int:
        if node.per_clip:
            return 0
        return len(self._context.history.get(node, ())) - self._context.settled[node]

    def halo(self, node: Node) -> range:
        """An input's history is in no state, since each piece brings it."""
        if node.per_clip:
            return range(1)
        settled = self._context.settled[node]
        return range(settled if node.inputs else -self.shift(node), settled)

    def rows(self, node: Node, shape: Shape) -> int:
        return self._frames * node.rate + len(self.halo(node))

    def tensor(self, node: Node) -> Tensor:
        return Tensor(self._address(node), node.rate, node.extra, node.channels, self._gaps.get(node.rate, 0))
