"""Runs a graph on the CPU's cores, a chunk of pieces at a time."""

import sys
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.common.cores import usable_cores
from vocoder.executors.cpu import numpy_ops
from vocoder.executors.cpu.lowering import is_compiled, lower
from vocoder.executors.cpu.program import Program, Seat
from vocoder.executors.cpu.records import Memory, Task, address, aligned
from vocoder.executors.cpu.stream_program import StreamProgram
from vocoder.executors.cpu.target import INSTRUCTIONS, pitch_of
from vocoder.executors.cpu.threads import Threads
from vocoder.executors.executor import MAX_CHUNK_FRAMES, MAX_STATE_BYTES, Executor
from vocoder.graph.context import Piece, State
from vocoder.graph.node import Graph, Node

ARENA_VALUES = 1 << 26
# For each thread, in a chunk of several pieces. More would only leave the cache.
SHARED_FRAMES = 256


class CpuExecutor(Executor):
    precision = "fp32"

    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        super().__init__(graph, [numpy_ops.INVERSE_DFT])
        self._threads, self._weights = Threads(threads := threads or usable_cores()), Memory()
        self.description = f"cpu ({INSTRUCTIONS}, {threads} thread{'s' * (threads > 1)})"
        nodes = list(filter(is_compiled, self.graph.nodes))
        kernels = self._threads.map(lambda node: lower(node, self._weights), nodes)
        self._compiled = dict(zip(nodes, kernels, strict=True))
        self._program = program = Program(self.graph, self.context, self._compiled)
        # Most callers repeat a few lengths, and a short decode takes no longer than dividing it.
        self._tasks = lru_cache(32)(lambda own, *seats: own.tasks(seats, threads))
        # Each piece computes its margin again, so a chunk needs room for enough new frames as well.
        margin = self.context.margin
        affordable = max(ARENA_VALUES // program.plan.size, margin + min(3 * margin, 768))
        self.chunk_frames = self.fit_chunk(affordable if self.context.divisible else sys.maxsize)
        self._shared_frames = min(affordable, MAX_CHUNK_FRAMES, SHARED_FRAMES * threads)
        if not self.context.divisible:  # attention would amplify the rounding of tasks that a batch changes
            self._shared_frames = 0
        self._arena = aligned(0)

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        for streamed in {piece.streamed for piece in pieces}:
            program = self._stream_program if streamed else self._program
            for chunk in self._chunks([piece for piece in pieces if piece.streamed == streamed]):
                seats = self._load(program, chunk)
                self._run(program, self._tasks(program, *seats))
                for piece, seat in zip(chunk, seats, strict=True):
                    self._store(program, piece, seat)
        return [piece for piece in pieces if not np.isfinite(piece.out).all()]

    @cached_property
    def max_streams(self) -> int:
        values = sum(len(rows) * pitch_of(node.channels) for node, rows in self.context.history.items())
        return MAX_STATE_BYTES // (4 * max(values, 1))

    def close(self) -> None:
        self._threads.close()
        self._arena, self._weights = aligned(0), Memory()

    def trace(self, piece: Piece) -> Iterator[tuple[Node, Floats]]:
        """Runs one piece, yielding each node with a view of its rows that holds until the next is taken."""
        program = Program(self.graph, self.context, self._compiled, joined=False)
        (seat,) = self._load(program, [piece])
        for level in program.levels:
            self._run(program, program.tasks([seat], self._threads.count, [level]))
            yield from ((work.node, self._clip(program, work.node, seat)) for work in level)
        self._store(program, piece, seat)

    def _chunks(self, pieces: list[Piece]) -> list[list[Piece]]:
        """Short pieces run side by side, which gives every thread large tasks."""
        chunks: list[list[Piece]] = []
        room = 0
        for piece in pieces:
            if self._capacity(piece) > room:
                chunks.append([])
                room = self._shared_frames
            chunks[-1].append(piece)
            room -= self._capacity(piece)
        return chunks

    def _capacity(self, piece: Piece) -> int:
        return piece.frames + self.context.overhang

    @cached_property
    def _stream_program(self) -> StreamProgram:
        return StreamProgram(self.graph, self.context, self._compiled)

    def _load(self, program: Program, chunk: list[Piece]) -> list[Seat]:
        sizes = [program.plan.size * self._capacity(piece) + program.state_values for piece in chunk]
        if len(self._arena) < sum(sizes):
            self._arena = aligned(sum(sizes))
        seats = []
        for piece, start in zip(chunk, accumulate(sizes, initial=address(self._arena)), strict=False):
            seat = Seat(
                start + program.state_values,
                self._capacity(piece),
                piece.frames,
                self.context.wanted_frames(piece),
            )
            if isinstance(program, StreamProgram):
                seat = seat._replace(state=start, beyond_settled=not self.context.is_settled(piece))
                if piece.state and piece.state.owner is program:
                    self._state(program, seat)[:] = piece.state.values
                    seat = seat._replace(resumed=piece.state.frames)
            for name, node in self.graph.inputs.items():
                self._clip(program, node, seat)[:] = piece.features[name].T
            seats.append(seat)
        return seats

    def _state(self, program: Program, seat: Seat) -> Floats:
        return self._arena[seat.state - address(self._arena) :][: program.state_values]

    def _run(self, program: Program, tasks: Array) -> None:
        def in_numpy(task: Task) -> None:
            node = program.nodes[task.group]
            out, *inputs = (self._clip(program, own, task) for own in (node, *node.inputs))
            with np.errstate(all="ignore"):  # an overflow shows in the output
                numpy_ops.compute(node.op, inputs, range(task.first, task.stop), out[task.first : task.stop])

        self._threads.run(tasks, program.thread_values, in_numpy)

    def _store(self, program: Program, piece: Piece, seat: Seat) -> None:
        if seat.state:
            piece.next_state = State(program, self._state(program, seat).copy(), piece.frames)
        piece.out[:] = self._clip(program, self.graph.output, seat)[
            piece.start : piece.start + len(piece.out)
        ]

    def _clip(self, program: Program, node: Node, seat: Seat | Task) -> Array:
        """A view of a node's [rows, channels] in the arena."""
        start = seat.arena - address(self._arena) + program.plan.offsets[node] * seat.capacity
        rows, pitch = node.rows(seat.frames), program.pitch(node)
        values = self._arena[start : start + rows * pitch].view(np.int32 if node.is_integer else np.float32)
        return values.reshape(rows, pitch)[:, : node.channels]
