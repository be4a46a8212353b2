"""Runs a graph with NumPy, in blocks of rows spread over the cores."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu import inverse_dft
from vocoder.executors.cpu.lowering import lower
from vocoder.executors.cpu.schedule import Chain, Work, chained_levels, level_steps
from vocoder.executors.cpu.threads import Call, blas, run_steps
from vocoder.executors.executor import MAX_CHUNK_FRAMES, Executor
from vocoder.graph import ops
from vocoder.graph.context import Piece
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node

ARENA_VALUES = 1 << 26
# For each thread, in a chunk of several pieces. More would only leave the cache.
SHARED_FRAMES = 256


class _Tensors(NamedTuple):
    """Where each node of a piece lies in the arena, and which of its rows the piece needs."""

    piece: Piece
    clips: dict[Node, Floats]
    rows: dict[Node, range]


class CpuExecutor(Executor):
    precision = "fp32"
    description = "cpu (NumPy)"

    def __init__(self, graph: Graph, threads: int | None = None, fast: bool = True) -> None:
        """`fast` turns on Toom-Cook, panels, FFTs and chains. Without it, this is the plain reference."""
        super().__init__(graph, [inverse_dft.RULE] if fast else [])
        graph = self.graph
        # A chain's tensors all exist at once, and no chunk bounds them where a clip is decoded whole.
        longest = len(graph.nodes) if self.context.divisible else 3
        self._levels = chained_levels(graph, longest if fast else 1)
        together = [[node for chain in level for node in chain] for level in self._levels]
        self._plan = plan_memory(together, lambda node: node.reserved_rows * node.channels)
        affordable = max(ARENA_VALUES // self._plan.size, 4 * self.context.margin)
        self.chunk_frames = self.fit_chunk(affordable if self.context.divisible else sys.maxsize)
        self._arena = np.empty(0, np.float32)
        _keep_temporaries_mapped()
        self._threads = threads or blas().threads
        self._shared_frames = min(affordable, MAX_CHUNK_FRAMES, SHARED_FRAMES * self._threads)
        if not self.context.divisible:  # attention would amplify the rounding of blocks that a batch changes
            self._shared_frames = 0
        self._constants = {node: node.op.value for node in graph.uses if isinstance(node.op, ops.Constant)}
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="vocoder")
        with blas().single_threaded():
            computed = [node for node in graph.nodes if node.inputs]
            kernels = self._pool.map(lambda node: lower(node, fast), computed)
            self._kernels = dict(zip(computed, kernels, strict=True))

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        with blas().single_threaded():
            for chunk in self._chunks(pieces):
                tensors = self._load(chunk)
                # Divided ahead, since the other threads would wait for it between levels.
                steps = [step for level in self._levels[1:] for step in self._steps(level, tensors)]
                run_steps(steps, self._pool)
                for own in tensors:
                    self._store(own)
        return [piece for piece in pieces if not np.isfinite(piece.out).all()]

    def close(self) -> None:
        self._pool.shutdown()
        self._kernels, self._arena = {}, np.empty(0, np.float32)

    def trace(self, piece: Piece) -> Iterator[tuple[Node, Floats]]:
        """Runs one piece, yielding each node with a view of its rows that holds until the next is taken."""
        (own,) = self._load([piece])
        for level in self._levels[1:]:
            run_steps(self._steps(level, [own]), self._pool)
            yield from ((node, own.clips[node]) for chain in level for node in chain)
        self._store(own)

    def _chunks(self, pieces: list[Piece]) -> list[list[Piece]]:
        """Short pieces run side by side, which gives every thread large blocks."""
        chunks: list[list[Piece]] = []
        room = 0
        for piece in pieces:
            if self._capacity(piece) > room:
                chunks.append([])
                room = self._shared_frames
            chunks[-1].append(piece)
            room -= self._capacity(piece)
        return chunks

    def _load(self, chunk: list[Piece]) -> list[_Tensors]:
        ends = list(accumulate(self._capacity(piece) * self._plan.size for piece in chunk))
        if len(self._arena) < ends[-1]:
            self._arena = np.empty(ends[-1], np.float32)
        return list(map(self._place, chunk, np.split(self._arena, ends)))

    def _place(self, piece: Piece, arena: Floats) -> _Tensors:
        clips, capacity, frames = dict(self._constants), self._capacity(piece), piece.frames
        for node, offset in self._plan.offsets.items():
            values = arena[offset * capacity :][: node.rows(frames) * node.channels]
            clips[node] = values.reshape(-1, node.channels)
        for name, node in self.graph.inputs.items():
            clips[node] = clips[node].view(np.int32 if node.is_integer else np.float32)
            clips[node][:] = piece.features[name].T
        return _Tensors(piece, clips, self.context.rows(piece))

    def _capacity(self, piece: Piece) -> int:
        return piece.frames + self.context.overhang

    def _steps(self, level: list[Chain], tensors: list[_Tensors]) -> list[list[Call]]:
        chains = [
            [Work(self._kernels[n], [clips[source] for source in n.inputs], rows[n], clips[n]) for n in chain]
            for _, clips, rows in tensors
            for chain in level
        ]
        return list(level_steps(chains, self._threads))

    def _store(self, tensors: _Tensors) -> None:
        piece = tensors.piece
        piece.out[:] = tensors.clips[self.graph.output][piece.start : piece.start + len(piece.out)]


def _keep_temporaries_mapped() -> None:
    """Freeing one large block raises glibc's mmap threshold, so that temporaries stop faulting in anew."""
    np.empty(30 << 20, np.uint8)
