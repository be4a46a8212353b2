"""Runs a graph on a GPU, window by window."""

from collections.abc import Sequence

from vocoder.errors import DeviceError, OutOfDeviceMemory
from vocoder.executors.executor import Executor, Precision
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels.kernel import Target
from vocoder.executors.vulkan.kernels.lowering import ending_on_host
from vocoder.executors.vulkan.program import Program
from vocoder.executors.vulkan.shader import Shader
from vocoder.executors.vulkan.windows import Shape, fill_windows, round_up
from vocoder.executors.vulkan.workspace import Workspace
from vocoder.graph.context import Piece
from vocoder.graph.node import Graph

MAX_ARENA_BYTES = 1 << 30  # the largest allocation that every device allows
# Work per submission: about 0.1 s on the slowest cores, against a watchdog of 2 s. Matrices do 8x as much.
FLOPS_PER_CORE = 4e9


class VulkanExecutor(Executor):
    def __init__(self, graph: Graph, gpu: Gpu, precision: Precision, *, half_sums: bool = False) -> None:
        super().__init__(ending_on_host(graph))
        if precision == "split" and not gpu.capabilities.matrices:
            raise DeviceError("it has no cooperative matrices, which split needs")
        self.gpu, self.precision = gpu, precision
        self._workspace: Workspace | None = None
        order = gpu.fragment_order if gpu.capabilities.matrices and precision != "fp32" else None
        target = Target(gpu.capabilities, precision, order, half_sums)
        with gpu.temporaries() as stack:
            self.program = Program(gpu, self.graph, self.context, target, stack)
            self._size_windows()
            self.distinct_shapes = self._compile()
            self._owned = stack.pop_all()

    def run(self, requests: Sequence[Piece]) -> list[Piece]:
        while True:
            try:
                return super().run(requests)
            except OutOfDeviceMemory:
                smaller = self.fit_window(self.window_frames // 2)
                if smaller == self.window_frames:
                    raise
                self.window_frames = smaller

    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        idle, busy = self.workspace_for(pieces).lanes
        failed = []
        try:
            for window in fill_windows(pieces, self.context, self.window_frames):
                idle.start(window)
                failed += busy.finish()
                idle, busy = busy, idle
            failed += busy.finish()
        except BaseException:
            self._drop_workspace()  # an interrupted lane is in no state to be used again
            raise
        return failed

    def workspace_for(self, pieces: Sequence[Piece]) -> Workspace:
        """Grows with the jobs, up to one window."""
        needed = min(sum(piece.frames + self.context.overhang for piece in pieces), self.window_frames)
        if not self._workspace or self._workspace.capacity < needed:
            self._drop_workspace()
            capacity = min(round_up(max(needed, 64)), self.window_frames)
            self._workspace = Workspace(self.program, capacity, self._submission_flops)
        return self._workspace

    def close(self) -> None:
        self._drop_workspace()
        self.gpu.release(self._owned)

    def _size_windows(self) -> None:
        device, program, graph, output = self.gpu.capabilities, self.program, self.graph, self.graph.output
        on_matrices = program.target.fragment_order is not None and self.precision != "bf16"
        self._submission_flops = device.cores * FLOPS_PER_CORE * (8 if on_matrices else 1)
        by_time = int(self._submission_flops / max(1, *(node.frame_flops for node in graph.nodes)))
        frame_bytes = max(program.plan.size, 8 * (graph.input.channels + output.rate * output.channels))
        by_memory = min(device.max_storage_range, device.memory // 8, MAX_ARENA_BYTES) // frame_bytes
        self.window_frames = self.fit_window(min(by_memory, max(by_time, 4 * self.context.margin)))

    def _compile(self) -> list[Shape]:
        """Compiles for every length now, so that none stalls later. Returns shapes that use every shader."""
        shaders: set[Shader] = set()
        shapes = []
        for frames in (1 << power for power in range(4, self.window_frames.bit_length() + 1)):
            shape = Shape(frames, frames, 1)
            if new := {launch.shader for launch in self.program.launches(shape).values()} - shaders:
                shaders |= new
                shapes.append(shape)
        self.gpu.pipelines.compile(shaders)
        return shapes

    def _drop_workspace(self) -> None:
        if self._workspace:
            self._workspace.close()
            self._workspace = None
