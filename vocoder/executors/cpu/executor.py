"""Runs a graph with NumPy, in blocks of rows spread over the cores."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from vocoder.arrays import Floats
from vocoder.executors.cpu.blas import blas
from vocoder.executors.cpu.kernel import Kernel
from vocoder.executors.cpu.lowering import lower
from vocoder.executors.executor import Executor
from vocoder.graph import ops
from vocoder.graph.context import Piece
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node

ARENA_VALUES = 1 << 26
MIN_CHANNELS = 96  # in one core's part of a convolution

Block = Callable[[], None]


class CpuExecutor(Executor):
    precision = "fp32"

    def __init__(self, graph: Graph, *, spectral_convs: bool = False) -> None:
        """`spectral_convs` takes time and memory to prepare, and repays it on any real clip."""
        super().__init__(graph)
        self._plan = plan_memory(graph.levels, lambda node: node.rate * node.channels)
        affordable = max(ARENA_VALUES // self._plan.size, 4 * self.context.margin)
        self.window_frames = self.fit_window(affordable if self.context.divisible else sys.maxsize)
        self._arena = np.empty(0, np.float32)
        self._threads = blas().threads
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="vocoder")
        with blas().single_threaded():
            kernels = self._pool.map(lambda node: lower(node, spectral_convs), graph.nodes[1:])
            self._kernels = dict(zip(graph.nodes[1:], kernels, strict=True))

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        with blas().single_threaded():
            for piece in pieces:
                for _ in self.trace(piece):
                    pass
        return [piece for piece in pieces if not np.isfinite(piece.out).all()]

    def close(self) -> None:
        self._pool.shutdown()
        self._kernels, self._arena = {}, np.empty(0, np.float32)

    def trace(self, piece: Piece) -> Iterator[tuple[Node, Floats]]:
        """Runs one piece, yielding each node with a view of its rows that holds until the next is taken."""
        capacity = piece.frames + self.context.overhang
        if len(self._arena) < capacity * self._plan.size:
            self._arena = np.empty(capacity * self._plan.size, np.float32)

        def clip(node: Node) -> Floats:
            if isinstance(node.op, ops.Constant):
                return node.op.value
            start, rows = self._plan.offsets[node] * capacity, node.rows(piece.frames)
            return self._arena[start : start + rows * node.channels].reshape(rows, node.channels)

        rows = self.context.rows(piece)
        clip(self.graph.input)[:] = piece.features.T
        for level in self.graph.levels[1:]:
            blocks: list[Block] = []
            for node in level:
                inputs = [clip(source) for source in node.inputs]
                blocks += self._split(self._kernels[node], inputs, rows[node], clip(node), len(level))
            self._run_blocks(blocks)
            yield from ((node, clip(node)) for node in level)
        piece.out[:] = clip(self.graph.output)[piece.start : piece.start + len(piece.out)]

    def _split(
        self, kernel: Kernel, inputs: list[Floats], rows: range, out: Floats, nodes: int
    ) -> Iterator[Block]:
        """Blocks of the kernel's own size, or smaller ones where cores would otherwise stand idle."""
        whole_blocks = -(-len(rows) // kernel.block_rows)
        # With few rows, reading the weights takes most of the time, so each core reads only its channels'.
        parts = (
            min(self._threads // max(whole_blocks, 1), out.shape[1] // MIN_CHANNELS)
            if kernel.by_channels
            else 0
        )
        shares = 1 if parts > 1 else -(-self._threads // nodes)
        size = max(min(kernel.block_rows, -(-len(rows) // shares)), kernel.block_rows // 16, 1)
        for block in (rows[first : first + size] for first in range(0, len(rows), size)):
            own = out[block.start : block.stop]
            if parts <= 1:
                yield partial(kernel.run, inputs, block, own)
                continue
            for part in range(parts):
                channels = slice(part * own.shape[1] // parts, (part + 1) * own.shape[1] // parts)
                yield partial(kernel.run, inputs, block, own[:, channels], channels)

    def _run_blocks(self, blocks: list[Block]) -> None:
        pending = iter(blocks)

        def work() -> None:
            with np.errstate(all="ignore"):  # an overflow shows in the output
                for block in pending:
                    block()

        helpers = [self._pool.submit(work) for _ in range(min(self._threads, len(blocks)) - 1)]
        try:
            work()
        finally:
            # One that has not begun is not needed, and in a forked process it never would begin.
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
