"""The memory that chunks run in, and their recorded commands."""

import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import starmap

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import OutOfDeviceMemory
from vocoder.executors.vulkan.chunks import Shape, round_up
from vocoder.executors.vulkan.driver.commands import Commands, Timestamps
from vocoder.executors.vulkan.driver.device import Buffer, Fence
from vocoder.executors.vulkan.driver.pipelines import WEIGHTS_SET, WORKSPACE_SET, DescriptorSet
from vocoder.executors.vulkan.kernels.kernel import HOST_HEADER, STATE_TABLE, TABLE_BYTES
from vocoder.executors.vulkan.layout import Layout, Sizes, StreamLayout
from vocoder.executors.vulkan.program import Bindings, Program
from vocoder.graph.context import Piece
from vocoder.graph.node import Node

MAX_RECORDED = 64
PAGE_VALUES = 1024
COPY_BYTES, COPY_THREADS = 3 << 19, 5  # the least that is worth a thread, and the most threads
WATCHDOG_SECONDS = 2.0  # the longest that a submission can take before the system resets the GPU
PIECE = struct.Struct("4i")  # as in shaders/kernel.glsl
# Commands are recorded for a rounded number of pieces. This entry makes the surplus ones compute no rows.
NO_PIECE = PIECE.pack(0, 0, -(1 << 16), 0)


class Workspace:
    """An arena and two slots: the host fills or empties one while the other runs."""

    def __init__(self, program: Program, capacity: int, least: Sizes) -> None:
        """It has room for clips of `capacity` frames, and buffers of `least` for streams."""
        self.program, self.layout = program, program.layout(capacity)
        self.sizes, device = Sizes(*map(max, self.layout.sizes, least)), program.gpu.device
        if self.sizes.arena > device.capabilities.max_storage_range:
            raise OutOfDeviceMemory("the smallest chunk for this model exceeds the GPU's largest buffer")
        with program.gpu.temporaries() as stack:
            self.arena = stack.enter_context(closing(Buffer(device, self.sizes.arena)))
            layouts = program.gpu.pipelines.set_layouts
            self.arena_set = stack.enter_context(
                closing(DescriptorSet(device, layouts, WEIGHTS_SET, [self.arena]))
            )
            self.copiers = stack.enter_context(ThreadPoolExecutor(COPY_THREADS - 1))
            self.slots = [Slot(self, stack) for _ in range(2)]
            self._owned = stack.pop_all()

    def close(self) -> None:
        self.program.gpu.release(self._owned)


class Recording:
    """A shape's commands, and where they expect a chunk's inputs and leave its output."""

    def __init__(self, commands: Commands, program: Program, layout: Layout, upload: Array) -> None:
        self.commands, self.layout = commands, layout
        output = program.graph.output
        self.output, self.output_shift = layout.tensor(output), layout.shift(output)
        self.inputs = []  # for each: its name, its place in the upload buffer, and how its rows lie there
        for name, node in program.graph.inputs.items():
            words = upload.view(np.int32 if node.is_integer else np.float32)[layout.input_offsets[node] :]
            rows = words[: node.channels * layout.reserved_rows(node)].reshape(node.channels, -1)
            tensor = layout.tensor(node)
            self.inputs.append(
                (name, rows, tensor.rate, tensor.gap, layout.shift(node), layout.halo(node).start)
            )

    def close(self) -> None:
        self.commands.close()


class Slot:
    def __init__(self, workspace: Workspace, owner: ExitStack) -> None:
        self._workspace, self._program = workspace, workspace.program
        gpu, sizes = self._program.gpu, workspace.sizes
        table = owner.enter_context(closing(Buffer(gpu.device, TABLE_BYTES, "upload")))
        upload = owner.enter_context(closing(Buffer(gpu.device, sizes.inputs, "upload")))
        download = owner.enter_context(closing(Buffer(gpu.device, HOST_HEADER + sizes.outputs, "host")))
        self._fence = owner.enter_context(closing(Fence(gpu.device)))
        buffers = (workspace.arena, table, upload, download)
        self._buffers = DescriptorSet(gpu.device, gpu.pipelines.set_layouts, WORKSPACE_SET, buffers)
        owner.callback(self._buffers.close)
        self._recorded: dict[object, Recording] = {}
        owner.callback(self._forget_recorded)

        # On a few values, NumPy is several times slower than a memoryview.
        self._table, self._failed = table.bytes.data, download.bytes.data[:HOST_HEADER].cast("I")
        self._states = table.bytes.data[STATE_TABLE:].cast("I")
        self._upload, self._download = upload.bytes, download
        channels, values = self._program.graph.output.channels, download.bytes[HOST_HEADER:].view(np.float32)
        self._outputs = values[: len(values) // channels * channels].reshape(-1, channels)
        self._running: list[tuple[Piece, int]] = []  # each with its first row in the outputs

    def start(self, chunk: Sequence[Piece], shape: Shape, recording: Recording | None = None) -> None:
        recording = recording or self._recording(shape)
        entries, output = recording.layout.table(chunk), recording.output
        for index, (piece, (_, first, _, base)) in enumerate(zip(chunk, entries, strict=True)):
            for name, rows, rate, gap, shift, halo in recording.inputs:
                values, start = piece.features[name], max(first * rate + halo, 0)
                at = base * rate + index * gap + shift
                self._copy(rows[:, at + start : at + values.shape[1]], values[:, start:])
            if shape.streamed and piece.next_state:
                self._states[index] = piece.next_state.values[0].index
            self._failed[index] = 0
            origin = base * output.rate + index * output.gap + recording.output_shift
            self._running.append((piece, origin + piece.start))
        table = b"".join(starmap(PIECE.pack, entries)) + NO_PIECE * (round_up(len(chunk)) - len(chunk))
        self._table[: len(table)] = table
        self._download.flush()
        recording.commands.submit(self._fence)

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
            self._copy(piece.out, self._outputs[first : first + len(piece.out)])
        return [piece for index, (piece, _) in enumerate(running) if self._failed[index]]

    def record(
        self, shape: Shape, steps: Sequence[Sequence[Node]], times: Timestamps | None = None
    ) -> Recording:
        """The nodes of each step run together. `times` gets a timestamp around every step."""
        program, workspace = self._program, self._workspace
        bindings = Bindings(workspace.layout, self._buffers, workspace.arena_set)
        if shape.streamed:
            assert program.states.descriptors
            layout = StreamLayout(program.lowered, shape.frames, shape.pieces)
            bindings = Bindings(layout, self._buffers, program.states.descriptors)
        work = program.work(steps, shape, bindings.layout)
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
                    program.record(commands, node, dispatch, shape.pieces, bindings)
            if times:
                commands.timestamp(times, index)
        commands.barrier(after="host")
        commands.finish()
        # A long clip that is decoded whole keeps a small GPU busy for minutes.
        self._fence.patience = max(self._fence.patience, submissions * WATCHDOG_SECONDS)
        return Recording(commands, program, bindings.layout, self._upload)

    def _copy(self, to: Array, values: Array) -> None:
        """One core moves only a few gigabytes a second across the bus, so a large copy takes several."""
        if (parts := min(to.nbytes // COPY_BYTES, COPY_THREADS)) < 2:
            to[...] = values
            return
        axis = int(np.argmax(to.shape))
        own, *others = zip(np.array_split(to, parts, axis), np.array_split(values, parts, axis), strict=True)
        with ExitStack() as waits:
            for part in others:
                waits.callback(self._workspace.copiers.submit(np.copyto, *part, "unsafe").result)
            np.copyto(*own, "unsafe")

    def _recording(self, shape: Shape) -> Recording:
        key = shape, shape.streamed and self._program.states.descriptors
        if key not in self._recorded:
            if len(self._recorded) == MAX_RECORDED:
                self._forget_recorded()
            self._recorded[key] = self.record(shape, self._program.levels)
        return self._recorded[key]

    def _forget_recorded(self) -> None:
        while self._recorded:
            self._recorded.popitem()[1].close()
