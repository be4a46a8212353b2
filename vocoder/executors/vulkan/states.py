"""The states of a model's streams, which stay in one buffer on the GPU, and the chunks that use them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import cache

from vocoder.errors import OutOfDeviceMemory
from vocoder.executors.executor import MAX_STATE_BYTES
from vocoder.executors.vulkan.chunks import Shape, round_down, round_up
from vocoder.executors.vulkan.driver.device import Buffer
from vocoder.executors.vulkan.driver.pipelines import WEIGHTS_SET, DescriptorSet
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels.kernel import (
    MAX_PIECES,
    THREADS,
    ArenaWeights,
    Dispatch,
    Launch,
    ceil_div,
)
from vocoder.executors.vulkan.layout import Layout, Lowered, StreamLayout
from vocoder.graph.context import Piece, State
from vocoder.graph.node import Node
from vocoder.graph.ops import Op


@dataclass(eq=False)
class Lease:
    """One stream's part of the buffer. A push overwrites it, so only the latest state is valid."""

    index: int
    free: list[int]
    version: int = 0

    def __del__(self) -> None:
        self.free.append(self.index)


class States:
    def __init__(self, gpu: Gpu, lowered: Lowered, frame_bytes: int) -> None:
        """`frame_bytes` is what a clip takes of the arena."""
        self._gpu, self._lowered, self._history = gpu, lowered, lowered.context.history
        self._frame_bytes = frame_bytes
        self.sizes = cache(lambda frames, pieces: StreamLayout(lowered, frames, pieces).sizes)
        # Where each node's rows lie in a state, in 16-byte units. A node that keeps a sum has two such parts.
        self._parts: dict[Node, list[range]] = {}
        self._size = 0
        for node, rows in self._history.items():
            size = len(rows) * lowered.target.row_bytes(node) // 16
            parts = 1 + bool(lowered.kernels[node].scratch_bytes) if node.inputs else 0
            for _ in range(parts):
                self._parts.setdefault(node, []).append(range(self._size, self._size + size))
                self._size += size
        device, self._size = gpu.capabilities, max(self._size, 1)
        room = min(MAX_STATE_BYTES, device.max_storage_range, device.max_allocation, device.memory // 4)
        self.limit = room // (16 * self._size)
        self.descriptors: DescriptorSet | None = None  # replaced when the buffer grows
        self._buffer: Buffer | None = None
        self._count, self._free, self._owned = 0, list[int](), ExitStack()

    def admit(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Returns the pieces that can compute only their new rows, each with its `next_state`.

        A `state` that is not valid here is dropped, and its piece then computes all its frames.
        """
        context, homeless = self._lowered.context, []
        for piece in pieces:
            piece.next_state = None
            if not (piece.streamed and self.limit and context.is_settled(piece)):
                continue
            if not (piece.state and piece.state.owner is self):
                piece.state = None
                homeless.append(piece)
                continue
            lease, version = piece.state.values
            if version != lease.version:
                piece.state = None
            lease.version += 1
            piece.next_state = State(self, (lease, lease.version), piece.frames)
        needed = self._count + len(homeless) - len(self._free)
        if self._count < min(needed, self.limit):
            with suppress(OutOfDeviceMemory):  # a piece can do without a state
                self._grow(min(max(needed, 2 * self._count), self.limit))
        for piece in homeless:
            if self._free:
                piece.next_state = State(self, (Lease(self._free.pop(), self._free), 0), piece.frames)
        return [piece for piece in pieces if piece.next_state]

    def chunks(self, pieces: Sequence[Piece], chunk_frames: int) -> Iterator[tuple[Shape, list[Piece]]]:
        """The longest pushes first. Each chunk needs no more time or memory than a clip of `chunk_frames`."""
        new_frames = self._lowered.context.new_frames
        waiting = sorted(pieces, key=new_frames, reverse=True)
        while waiting:
            frames = round_up(new_frames(waiting[0]))
            by_memory = chunk_frames * self._frame_bytes // self.sizes(frames, 1).arena
            seats = round_down(max(min(by_memory, chunk_frames // frames, MAX_PIECES), 1))
            alike = bisect_right(waiting, -frames / 4, key=lambda piece: -new_frames(piece))
            count = min(alike, seats)
            yield Shape(frames, frames, round_up(count), streamed=True), waiting[:count]
            del waiting[:count]

    def copies(self, nodes: Sequence[Node], layout: Layout, saves: bool) -> list[tuple[Node, Dispatch]]:
        """The dispatches that bring these nodes' history into the arena, or save it."""
        result = []
        for node in filter(self._parts.__contains__, nodes):
            copied = replace(node, op=Op(), inputs=())  # so that the shader takes the node's own type
            shader, x = self._lowered.target.shader("carry", copied, SAVES=saves), layout.tensor(node)
            for part, at in zip(self._parts[node], (x.at, layout.scratch_address(node)), strict=False):
                launch = Launch(shader, ceil_div(len(part), THREADS))
                state = ArenaWeights(part.start, self._size)
                arguments = self._history[node].start, len(part)
                result.append((node, Dispatch(launch, x._replace(at=at), x, arguments, weights=state)))
        return result

    def close(self) -> None:
        self._gpu.release(self._owned)

    def _grow(self, count: int) -> None:
        device, layouts = self._gpu.device, self._gpu.pipelines.set_layouts
        with self._gpu.temporaries() as stack:
            buffer = stack.enter_context(closing(Buffer(device, 16 * self._size * count)))
            descriptors = stack.enter_context(closing(DescriptorSet(device, layouts, WEIGHTS_SET, [buffer])))
            if self._buffer:
                with self._gpu.run_once() as commands:
                    commands.barrier(after="copy")
                    commands.copy(self._buffer, buffer, self._buffer.size)
                    commands.barrier(before="copy")
            self.close()
            self._owned, self._buffer, self.descriptors = stack.pop_all(), buffer, descriptors
        self._free += range(self._count, count)
        self._count = count
