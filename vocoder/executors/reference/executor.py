"""Runs a naive graph with NumPy, one node at a time."""

import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.common.cores import usable_cores
from vocoder.executors.executor import Executor
from vocoder.executors.reference.kernels import compute
from vocoder.graph import ops
from vocoder.graph.context import Piece
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node

ARENA_VALUES = 1 << 26
BLOCK_VALUES = 1 << 18  # few enough to stay in the cache, and enough to be worth a thread
_ON_BLAS = (ops.Conv, ops.Scores, ops.WeightedSum, ops.SlidingAttention)  # which has threads of its own


class ReferenceExecutor(Executor):
    precision = "fp32"
    description = "cpu (NumPy)"

    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        super().__init__(graph)
        self._plan = plan_memory([[node] for node in graph.nodes], lambda n: n.reserved_rows * n.channels)
        affordable = max(ARENA_VALUES // self._plan.size, 4 * self.context.margin)
        self.chunk_frames = self.fit_chunk(affordable if self.context.divisible else sys.maxsize)
        self._threads = threads or usable_cores()
        with ThreadPoolExecutor(self._threads) as pool:
            self._ops = dict(zip(graph.nodes, pool.map(_laid_out, graph.nodes), strict=True))

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        for piece in pieces:
            deque(self.trace(piece), maxlen=0)
        return [piece for piece in pieces if not np.isfinite(piece.out).all()]

    def close(self) -> None:
        self._ops = {}

    def trace(self, piece: Piece) -> Iterator[tuple[Node, Floats]]:
        """Runs one piece, yielding each node with a view of its rows that holds until the next is taken."""
        capacity, needed = piece.frames + self.context.overhang, self.context.rows(piece)
        arena = np.empty(capacity * self._plan.size, np.float32)
        clips: dict[Node, Array] = {
            node: node.op.value[None] for node in self.graph.uses if isinstance(node.op, ops.Constant)
        }
        with ThreadPoolExecutor(self._threads) as pool:
            for node, op in self._ops.items():
                values = arena[self._plan.offsets[node] * capacity :][
                    : node.rows(piece.frames) * node.channels
                ]
                clips[node] = values.view(np.int32 if node.is_integer else np.float32).reshape(
                    -1, node.channels
                )
                if isinstance(op, ops.Input):
                    clips[node][:] = piece.features[op.name].T
                else:
                    _fill(op, [clips[source] for source in node.inputs], needed[node], clips[node], pool)
                    yield node, clips[node]
        piece.out[:] = clips[self.graph.output][piece.start : piece.start + len(piece.out)]


def _laid_out(node: Node) -> ops.Op:
    """BLAS cannot read the strided view of a checkpoint that a convolution holds."""
    op = node.op
    return replace(op, weight=np.ascontiguousarray(op.weight)) if isinstance(op, ops.Conv) else op


def _fill(op: ops.Op, inputs: list[Floats], rows: range, out: Floats, pool: ThreadPoolExecutor) -> None:
    def fill_block(block: range) -> None:
        with np.errstate(all="ignore"):  # an overflow shows in the output
            compute(op, inputs, block, out[block.start : block.stop])

    on_blas = isinstance(op, _ON_BLAS)
    size = len(out) if op.stencil.whole_clip else max(BLOCK_VALUES // out.shape[1], 2048 if on_blas else 1)
    blocks = [rows[first : first + size] for first in range(0, len(rows), size)]
    list(map(fill_block, blocks) if on_blas or len(blocks) == 1 else pool.map(fill_block, blocks))
