"""Runs a graph with NumPy, in blocks of rows spread over the cores."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu import inverse_dft
from vocoder.executors.cpu.blas import blas
from vocoder.executors.cpu.chains import chained_levels
from vocoder.executors.cpu.crew import Task, run_steps
from vocoder.executors.cpu.kernel import Kernel
from vocoder.executors.cpu.lowering import lower
from vocoder.executors.cpu.tasks import Job, level_steps
from vocoder.executors.executor import Executor
from vocoder.graph import ops
from vocoder.graph.context import Piece
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node
from vocoder.graph.patterns import rewrite

ARENA_VALUES = 1 << 26


class CpuExecutor(Executor):
    precision = "fp32"

    def __init__(self, graph: Graph, *, spectral_convs: bool = False) -> None:
        """`spectral_convs` takes time and memory to prepare, and repays it on any real clip."""
        if spectral_convs:
            graph, _ = rewrite(graph, [inverse_dft.RULE])
            self._levels = chained_levels(graph)
        else:
            self._levels = [[[node] for node in level] for level in graph.levels]
        super().__init__(graph)
        together = [[node for chain in level for node in chain] for level in self._levels]
        self._plan = plan_memory(together, lambda node: node.rate * node.channels)
        affordable = max(ARENA_VALUES // self._plan.size, 4 * self.context.margin)
        self.window_frames = self.fit_window(affordable if self.context.divisible else sys.maxsize)
        self._arena = np.empty(0, np.float32)
        self._threads = blas().threads
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="vocoder")
        with blas().single_threaded():
            kernels = self._pool.map(lambda node: _lower(node, spectral_convs), graph.nodes[1:])
            self._kernels = dict(zip(graph.nodes[1:], kernels, strict=True))

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        with blas().single_threaded():
            levels = (jobs for piece in pieces for jobs in self._jobs(piece))
            self._run(step for jobs in levels for step in level_steps(jobs, self._threads))
        return [piece for piece in pieces if not np.isfinite(piece.out).all()]

    def close(self) -> None:
        self._pool.shutdown()
        self._kernels, self._arena = {}, np.empty(0, np.float32)

    def trace(self, piece: Piece) -> Iterator[tuple[Node, Floats]]:
        """Runs one piece, yielding each node with a view of its rows that holds until the next is taken."""
        for level, jobs in zip(self._levels[1:], self._jobs(piece), strict=True):
            self._run(level_steps(jobs, self._threads))
            for nodes, chain in zip(level, jobs, strict=True):
                yield from ((node, job.out) for node, job in zip(nodes, chain, strict=True))

    def _jobs(self, piece: Piece) -> Iterator[list[list[Job]]]:
        """Each level's chains, to be run before the next are taken. Then fills the piece's `out`."""
        capacity = piece.frames + self.context.overhang
        if len(self._arena) < capacity * self._plan.size:
            self._arena = np.empty(capacity * self._plan.size, np.float32)

        def clip(node: Node) -> Floats:
            if isinstance(node.op, ops.Constant):
                return node.op.value
            start, rows = self._plan.offsets[node] * capacity, node.rows(piece.frames)
            return self._arena[start : start + rows * node.channels].reshape(rows, node.channels)

        def job(node: Node) -> Job:
            return Job(self._kernels[node], [clip(source) for source in node.inputs], rows[node], clip(node))

        rows = self.context.rows(piece)
        clip(self.graph.input)[:] = piece.features.T
        for level in self._levels[1:]:
            yield [[job(node) for node in chain] for chain in level]
        piece.out[:] = clip(self.graph.output)[piece.start : piece.start + len(piece.out)]

    def _run(self, steps: Iterator[list[Task]]) -> None:
        run_steps(steps, self._pool, self._threads)


def _lower(node: Node, spectral_convs: bool) -> Kernel:
    if isinstance(node.op, inverse_dft.InverseDft):
        return inverse_dft.inverse_dft(node, node.op)
    # A mel lies far from zero, and tiles would spread the rounding of that offset, which costs Vocos 5 dB.
    return lower(node, spectral_convs and not isinstance(node.inputs[0].op, ops.Input))
