"""Runs a graph on a GPU, chunk by chunk."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from operator import le

from vocoder.errors import DeviceError, OutOfDeviceMemory
from vocoder.executors.executor import Executor, Precision
from vocoder.executors.vulkan import pace
from vocoder.executors.vulkan.chunks import Shape, fill_chunks, room, round_up
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels import fusions
from vocoder.executors.vulkan.kernels.attention import KEY_UNIT, block_queries, padded_keys
from vocoder.executors.vulkan.kernels.kernel import Target
from vocoder.executors.vulkan.kernels.transfer import ending_on_host
from vocoder.executors.vulkan.layout import Sizes
from vocoder.executors.vulkan.program import Program
from vocoder.executors.vulkan.shader import Shader
from vocoder.executors.vulkan.workspace import Workspace
from vocoder.graph.context import Piece
from vocoder.graph.node import Features, Graph, Node

MAX_ARENA_BYTES = 1 << 30  # for chunks, which gain nothing from more
SHORTAGE_SECONDS = 10.0  # after memory ran out, full chunks are tried again this much later


class VulkanExecutor(Executor):
    def __init__(
        self,
        graph: Graph,
        gpu: Gpu,
        precision: Precision,
        *,
        half_sums: bool = False,
        submission_flops: int = 0,
    ) -> None:
        if precision == "split" and not gpu.capabilities.matrices:
            raise DeviceError("it has no cooperative matrices, which split needs")
        self.gpu, self.precision = gpu, precision
        self._workspace: Workspace | None = None
        order = gpu.fragment_order if gpu.capabilities.matrices and precision != "fp32" else None
        target = Target(gpu.capabilities, precision, order, half_sums, gpu.pipelines.spilling)
        super().__init__(ending_on_host(graph), fusions.rules(target))
        submission_flops = submission_flops or pace.submission_flops(
            gpu.capabilities,
            order is not None and precision != "bf16",
            lambda timed, flops: VulkanExecutor(timed, gpu, precision, submission_flops=flops),
        )
        self._short_until = math.inf
        with gpu.temporaries() as stack:
            self.program = Program(gpu, self.graph, self.context, target, submission_flops, stack)
            self.chunk_frames = self._full_chunk = self.fit_chunk(self._affordable_frames())
            self.shaders_by_length = self._compile()
            self._owned = stack.pop_all()

    def run(self, requests: Sequence[Piece]) -> list[Piece]:
        # A clip that cannot be cut would be refused by a chunk that an earlier shortage left small.
        shrunk = self._short_until < math.inf
        if shrunk and (time.monotonic() > self._short_until or not self.context.divisible):
            self.chunk_frames, self._short_until = self._full_chunk, math.inf
        while True:
            try:
                return super().run(requests)
            except OutOfDeviceMemory:
                smaller = self.fit_chunk(self.chunk_frames // 2)
                longest = 0 if self.context.divisible else max(request.frames for request in requests)
                if smaller == self.chunk_frames or smaller < longest + self.context.overhang:
                    self.chunk_frames = self._full_chunk
                    raise
                self.chunk_frames, self._short_until = smaller, time.monotonic() + SHORTAGE_SECONDS

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        states = self.program.states
        streamed = states.admit(pieces)
        plain = [piece for piece in pieces if not piece.next_state]
        chunks = list(states.chunks(streamed, self.chunk_frames))
        sizes = [states.sizes(shape.frames, shape.pieces) for shape, _ in chunks]
        for chunk in fill_chunks(plain, self.context, self._shared_frames) if plain else ():
            chunks.append((Shape.of(chunk, self.context), chunk))
        idle, busy = self.workspace_for(plain, sizes).slots
        failed = []
        try:
            for shape, chunk in chunks:
                idle.start(chunk, shape)
                failed += busy.finish()
                idle, busy = busy, idle
            failed += busy.finish()
        except BaseException:
            self._drop_workspace()  # an interrupted slot is in no state to be used again
            raise
        for piece in failed:
            piece.streamed, piece.next_state = False, None
        return failed

    @property
    def max_streams(self) -> int | None:
        return self.program.states.limit or None

    def dispatches(self, features: Features) -> Counter[Node]:
        chunk = [next(self.context.cut(self.whole(features), self.chunk_frames))]
        shape, layout = Shape.of(chunk, self.context), self.workspace_for(chunk).layout
        passes = self.program.passes(list(self.program.kernels), shape, layout)
        return Counter(node for one_pass in passes for node, _ in one_pass)

    def workspace_for(self, pieces: Sequence[Piece], streams: Sequence[Sizes] = ()) -> Workspace:
        """Grows with the jobs, up to one chunk."""
        lengths = [piece.frames for piece in pieces]
        longest = max(lengths, default=0)
        needed = room(longest, longest, self.context)
        if len(pieces) > 1:
            together = sum(room(frames, longest, self.context) for frames in lengths)
            needed = max(needed, min(together, self._shared_frames))
        needed, old = min(needed, self.chunk_frames), self._workspace
        if old and old.layout.capacity >= needed and all(all(map(le, own, old.sizes)) for own in streams):
            return old
        if old and self._short_until == math.inf:  # or clips and streams would shrink it for each other
            needed, streams = max(needed, old.layout.capacity), [*streams, old.sizes]
        self._drop_workspace()
        capacity = min(round_up(max(needed, 64)), self.chunk_frames)
        least = Sizes(*map(max, zip(Sizes(), *streams, strict=True)))
        self._workspace = Workspace(
            self.program, capacity if self.context.divisible else padded_keys(capacity), least
        )
        return self._workspace

    def lengths_to_compile(self) -> list[int]:
        """One in each octave, over which the shaders stay the same."""
        return [1 << power for power in range(self.chunk_frames.bit_length() + 1)]

    def close(self) -> None:
        self._drop_workspace()
        self.gpu.release(self._owned)

    @property
    def _shared_frames(self) -> int:
        """The most frames in a chunk of several pieces."""
        if self.context.divisible:
            return self.chunk_frames
        return min(self.chunk_frames, 2 * block_queries(self.gpu.capabilities))

    def _affordable_frames(self) -> int:
        device, program, graph = self.gpu.capabilities, self.program, self.graph
        frame_bytes = max(
            program.frame_sizes.arena, 2 * (program.frame_sizes.inputs + program.frame_sizes.outputs)
        )
        if not self.context.divisible:
            most_bytes = min(device.max_storage_range, device.max_allocation, device.memory // 4)
            return most_bytes // frame_bytes // KEY_UNIT * KEY_UNIT
        by_time = program.submission_flops // max(1, *(node.frame_flops for node in graph.nodes))
        by_memory = min(device.max_storage_range, device.memory // 8, MAX_ARENA_BYTES) // frame_bytes
        # Mimi's context alone can fill that budget, and each chunk would then give one frame.
        by_memory = max(by_memory, self.context.margin * 5 // 4)
        return min(by_memory, max(by_time, 4 * self.context.margin))

    def _compile(self) -> dict[int, set[Shader]]:
        """Compiles for every length now, so that none stalls later.

        A convolution whose shader turns out to spill takes a lighter tile in the next round.
        """
        lengths, pipelines = self.lengths_to_compile(), self.gpu.pipelines
        layout = self.program.layout(KEY_UNIT)
        while True:
            spilling = len(pipelines.spilling)
            shaders = {frames: self.program.shaders(Shape(frames, frames, 1), layout) for frames in lengths}
            pipelines.compile(set().union(*shaders.values()))
            if len(pipelines.spilling) == spilling:
                return shaders

    def _drop_workspace(self) -> None:
        if self._workspace:
            self._workspace.close()
            self._workspace = None
