"""The memory that chunks run in, and their recorded commands."""

import struct
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from vocoder.errors import OutOfDeviceMemory
from vocoder.executors.vulkan.chunks import Shape, round_up
from vocoder.executors.vulkan.driver.commands import Commands, Timestamps
from vocoder.executors.vulkan.driver.device import Buffer, Fence
from vocoder.executors.vulkan.driver.pipelines import WEIGHTS_SET, WORKSPACE_SET, DescriptorSet
from vocoder.executors.vulkan.kernels.kernel import HOST_HEADER, TABLE_BYTES
from vocoder.executors.vulkan.program import Bindings, Program
from vocoder.graph.context import Piece
from vocoder.graph.node import Node

MAX_RECORDED = 64
PAGE_VALUES = 1024
WATCHDOG_SECONDS = 2.0  # the longest that a submission can take before the system resets the GPU
PIECE = struct.Struct("4i")  # as in shaders/kernel.glsl
# Commands are recorded for a rounded number of pieces. This entry makes the surplus ones compute no rows.
NO_PIECE = PIECE.pack(0, 0, -(1 << 16), 0)


class Workspace:
    """An arena for `capacity` frames, double-buffered: the host fills or empties a slot while one runs."""

    def __init__(self, program: Program, capacity: int) -> None:
        self.program, self.capacity = program, capacity
        device = program.gpu.device
        if capacity * program.plan.size > device.capabilities.max_storage_range:
            raise OutOfDeviceMemory("the smallest chunk for this model exceeds the GPU's largest buffer")
        with program.gpu.temporaries() as stack:
            self.arena = stack.enter_context(closing(Buffer(device, capacity * program.plan.size)))
            layouts = program.gpu.pipelines.set_layouts
            self.arena_set = stack.enter_context(
                closing(DescriptorSet(device, layouts, WEIGHTS_SET, [self.arena]))
            )
            self.slots = [Slot(self, stack) for _ in range(2)]
            self._owned = stack.pop_all()

    def close(self) -> None:
        self.program.gpu.release(self._owned)


class Slot:
    def __init__(self, workspace: Workspace, owner: ExitStack) -> None:
        self._workspace, self._program = workspace, workspace.program
        gpu, graph = self._program.gpu, self._program.graph
        inputs = workspace.capacity * self._program.input_words
        outputs = workspace.capacity * graph.output.rate * graph.output.channels
        table = owner.enter_context(closing(Buffer(gpu.device, TABLE_BYTES, "upload")))
        upload = owner.enter_context(closing(Buffer(gpu.device, 4 * inputs, "upload")))
        download = owner.enter_context(closing(Buffer(gpu.device, HOST_HEADER + 4 * outputs, "host")))
        self._fence = owner.enter_context(closing(Fence(gpu.device)))
        buffers = (workspace.arena, table, upload, download)
        own_set = DescriptorSet(gpu.device, gpu.pipelines.set_layouts, WORKSPACE_SET, buffers)
        owner.callback(own_set.close)
        self._bindings = Bindings(workspace.capacity, own_set, workspace.arena_set)
        self._recorded: dict[Shape, Commands] = {}
        owner.callback(self._forget_recorded)

        # On a few values, NumPy is several times slower than a memoryview.
        self._table, self._failed = table.bytes.data, download.bytes.data[:HOST_HEADER].cast("I")
        self._upload, self._download = upload.bytes, download
        # For each input: its name, its type, and its first byte and bytes per frame in the upload buffer.
        self._inputs = [
            (
                name,
                np.int32 if node.is_integer else np.float32,
                4 * workspace.capacity * self._program.input_offsets[node],
                4 * node.reserved_rows * node.channels,
            )
            for name, node in graph.inputs.items()
        ]
        self._outputs = download.bytes[HOST_HEADER:].view(np.float32).reshape(-1, graph.output.channels)
        self._running: list[tuple[Piece, int]] = []  # each with its first row in the outputs

    def start(self, chunk: Sequence[Piece], commands: Commands | None = None) -> None:
        context = self._program.context
        if commands is None:
            shape = Shape.of(chunk, context)
            commands = self._recorded.get(shape) or self._remember(shape)
        base, table = 0, b""
        for index, piece in enumerate(chunk):
            wanted = context.wanted_frames(piece)
            table += PIECE.pack(piece.frames, wanted.start, wanted.stop, base)
            for name, dtype, start, frame_bytes in self._inputs:
                values = piece.features[name]
                np.ndarray(values.shape, dtype, self._upload, start + base * frame_bytes)[...] = values
            self._failed[index] = 0
            self._running.append((piece, base * context.output.rate + piece.start))
            base += piece.frames + context.overhang
        table += NO_PIECE * (round_up(len(chunk)) - len(chunk))
        self._table[: len(table)] = table
        self._download.flush()
        commands.submit(self._fence)

    def finish(self) -> list[Piece]:
        """Waits for the chunk, if one is running. Returns its pieces that came out non-finite."""
        running, self._running = self._running, []
        if not running:
            return []
        for piece, _ in running:
            piece.out[::PAGE_VALUES] = 0  # new memory faults in now, while the GPU is still working
        self._fence.wait()
        self._download.invalidate()
        for piece, first in running:
            piece.out[...] = self._outputs[first : first + len(piece.out)]
        return [piece for index, (piece, _) in enumerate(running) if self._failed[index]]

    def record(
        self, shape: Shape, steps: Sequence[Sequence[Node]], times: Timestamps | None = None
    ) -> Commands:
        """The nodes of each step run together. `times` gets a timestamp around every step."""
        program, workspace = self._program, self._workspace
        work = [program.passes(step, shape, workspace.capacity) for step in steps]
        program.gpu.pipelines.compile(
            d.launch.shader for passes in work for one_pass in passes for _, d in one_pass
        )
        commands = Commands(program.gpu.device)
        if times:
            commands.timestamp(times, 0)
        submissions, flops = 1, 0
        for index, passes in enumerate(work, start=1):
            for one_pass in passes:
                commands.barrier()  # before the first too, since the other slot's chunk shares the arena
                for node, dispatch in one_pass:
                    if flops and flops + dispatch.flops > program.submission_flops:
                        commands.split()
                        submissions, flops = submissions + 1, 0
                    flops += dispatch.flops
                    program.record(commands, node, dispatch, shape.pieces, self._bindings)
            if times:
                commands.timestamp(times, index)
        commands.barrier(after="host")
        commands.finish()
        # A long clip that is decoded whole keeps a small GPU busy for minutes.
        self._fence.patience = max(self._fence.patience, submissions * WATCHDOG_SECONDS)
        return commands

    def _remember(self, shape: Shape) -> Commands:
        if len(self._recorded) == MAX_RECORDED:
            self._forget_recorded()
        self._recorded[shape] = self.record(shape, self._program.levels)
        return self._recorded[shape]

    def _forget_recorded(self) -> None:
        while self._recorded:
            self._recorded.popitem()[1].close()
