"""Ways to look inside a GPU run: for the probe, `compare` and `bench`. Each takes one chunk at most."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from vocoder.common.arrays import Array, Floats, from_bfloat16
from vocoder.executors.vulkan.chunks import Shape
from vocoder.executors.vulkan.driver.commands import Timestamps
from vocoder.executors.vulkan.driver.device import Buffer
from vocoder.executors.vulkan.executor import VulkanExecutor
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels.kernel import BF16, F16
from vocoder.executors.vulkan.workspace import Workspace
from vocoder.graph.context import Piece
from vocoder.graph.node import Features, Node

Steps = Sequence[Sequence[Node]]
GUARD = 0xFFFF_FFFF  # NaN in every storage type, so that a stray read shows as well


def run_each_way(executor: VulkanExecutor, features: Features) -> list[Floats]:
    """A short clip's output, once for each set of shaders that a clip of some length would get."""
    piece, compiled = executor.whole(features), executor.shaders_by_length
    own = Shape.of([piece], executor.context)
    shapes, seen = [own], executor.program.shaders(own, executor.workspace_for([piece]).layout)
    for frames in sorted(compiled, key=lambda frames: abs(frames - own.frames)):
        if not compiled[frames] <= seen:
            seen |= compiled[frames]
            shapes.append(Shape(frames, frames, 1) if frames >= own.frames else own._replace(part=frames))
    pieces = [executor.whole(features) for _ in shapes]
    for piece, shape in zip(pieces, shapes, strict=True):
        _run(executor, piece, executor.program.levels, shape)
    return [piece.out for piece in pieces]


def trace(executor: VulkanExecutor, piece: Piece, as_if_frames: int = 0) -> Iterator[tuple[Node, Floats]]:
    """The rows of each node that the naive graph has too, from the shaders of a clip of `as_if_frames`."""
    program = executor.program
    shape = max(Shape.of([piece], executor.context), Shape(as_if_frames, as_if_frames, 1))
    for level in program.levels:
        workspace = _run(executor, piece, [level], shape)
        for node in level:
            if node.identity and node is not executor.graph.output:
                stored = _download(executor.gpu, workspace.arena, _extent(workspace, node, piece))
                rows = _unpacked(stored, program.target.storage(node)).reshape(node.rows(piece.frames), -1)
                yield node, rows[:, : node.channels]


def run_guarded(executor: VulkanExecutor, piece: Piece) -> int:
    """Runs the piece in an arena full of guard values. Returns how many bytes outside its tensors changed."""
    gpu, program = executor.gpu, executor.program
    workspace = executor.workspace_for([piece, piece])  # the unused half lies between the tensors
    with gpu.run_once() as commands:
        commands.barrier(after="copy")
        commands.fill(workspace.arena, GUARD)
        commands.barrier(before="copy")
    _run(executor, piece, program.levels, Shape.of([piece], executor.context))
    changed = _download(gpu, workspace.arena, range(workspace.arena.size)) != 0xFF
    for node in workspace.layout.plan.offsets:
        if node is not executor.graph.output:
            for extent in (_extent(workspace, node, piece), workspace.layout.scratch(node)):
                changed[extent.start : extent.stop] = False
    return int(changed.sum())


def time_steps(executor: VulkanExecutor, piece: Piece, steps: Steps, repeats: int) -> Array:
    """[repeats, steps] seconds of GPU time. The steps must keep the order of the program's levels."""
    slot, seconds = executor.workspace_for([piece]).slots[0], []
    with executor.gpu.temporaries() as stack:
        times = stack.enter_context(closing(Timestamps(executor.gpu.device, len(steps) + 1)))
        shape = Shape.of([piece], executor.context)
        recording = stack.enter_context(closing(slot.record(shape, steps, times)))
        for _ in range(repeats):
            slot.start([piece], shape, recording)
            slot.finish()
            seconds.append(times.intervals())
    return np.array(seconds)


def _run(executor: VulkanExecutor, piece: Piece, steps: Steps, shape: Shape) -> Workspace:
    workspace = executor.workspace_for([piece])
    slot = workspace.slots[0]
    with executor.gpu.temporaries() as stack:
        recording = stack.enter_context(closing(slot.record(shape, steps)))
        slot.start([piece], shape, recording)
        slot.finish()
    return workspace


def _extent(workspace: Workspace, node: Node, piece: Piece) -> range:
    """The node's bytes in the arena."""
    start = workspace.layout.plan.offsets[node]
    return range(start, start + node.rows(piece.frames) * workspace.program.target.row_bytes(node))


def _download(gpu: Gpu, buffer: Buffer, extent: range) -> Array:
    with gpu.temporaries() as stack:
        host = stack.enter_context(closing(Buffer(gpu.device, len(extent), "host")))
        with gpu.run_once() as commands:
            commands.barrier(after="copy")
            commands.copy(buffer, host, len(extent), start=extent.start)
            commands.barrier("copy", "host")
        host.invalidate()
        return host.bytes.copy()


def _unpacked(stored: Array, storage: int) -> Floats:
    if storage == BF16:
        return from_bfloat16(stored.view(np.uint16))
    return stored.view(np.float16 if storage == F16 else np.float32).astype(np.float32)
