"""A graph made ready for one GPU: its kernels, their weights and their places in the arena."""

import struct
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vocoder.executors.vulkan.chunks import Shape
from vocoder.executors.vulkan.driver.commands import Commands
from vocoder.executors.vulkan.driver.pipelines import DescriptorSet
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels.kernel import (
    Argument,
    Dispatch,
    Pass,
    Routine,
    Scratch,
    Site,
    Target,
    Tensor,
    ceil_div,
)
from vocoder.executors.vulkan.kernels.lowering import lower
from vocoder.executors.vulkan.shader import Shader
from vocoder.executors.vulkan.weights import upload_weights
from vocoder.graph.context import Context
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node

NodePass = list[tuple[Node, Dispatch]]  # a pass of several nodes

_FIRST_ROW_HALO = range(-(1 << 24), 0)  # makes every piece compute row 0, where a per-clip vector lies


class Bindings(NamedTuple):
    """What a dispatch needs of its workspace."""

    capacity: int  # frames
    buffers: DescriptorSet
    arena: DescriptorSet  # in the place of weights


class Program:
    def __init__(
        self,
        gpu: Gpu,
        graph: Graph,
        context: Context,
        target: Target,
        submission_flops: int,
        owner: ExitStack,
    ) -> None:
        self.gpu, self.graph, self.context = gpu, graph, context
        self.target, self.submission_flops = target, submission_flops
        # Integer inputs need no kernel or place in the arena: their readers take them from the upload buffer.
        self.kernels = {node: lower(node, self.target) for node in graph.nodes if not node.is_integer}
        levels = ([node for node in level if node in self.kernels] for level in graph.levels)
        self.levels = list(filter(None, levels))
        self.plan = plan_memory(self.levels, self._frame_bytes)
        # The upload buffer holds one input after another. These count 32-bit words per frame of capacity.
        sizes = [node.reserved_rows * node.channels for node in graph.inputs.values()]
        *offsets, self.input_words = accumulate(sizes, initial=0)
        self.input_offsets = dict(zip(graph.inputs.values(), offsets, strict=True))
        # Kernels without weights still need a buffer bound.
        packers = {node: k.weights or (lambda: np.zeros(4, np.float32)) for node, k in self.kernels.items()}
        self._weights = upload_weights(gpu, packers, owner)

    def passes(self, nodes: Sequence[Node], shape: Shape, capacity: int) -> list[NodePass]:
        """Independent nodes' dispatches from barrier to barrier, in a workspace for `capacity` frames."""
        merged: dict[int, NodePass] = {}
        for node in nodes:
            for index, one_pass in enumerate(self._own_passes(node, shape, capacity)):
                merged.setdefault(index, []).extend((node, dispatch) for dispatch in one_pass)
        return list(merged.values())

    def shaders(self, shape: Shape, capacity: int) -> set[Shader]:
        return {
            d.launch.shader
            for one_pass in self.passes(list(self.kernels), shape, capacity)
            for _, d in one_pass
        }

    def record(
        self, commands: Commands, node: Node, dispatch: Dispatch, pieces: int, bindings: Bindings
    ) -> None:
        halo, rows = (
            (_FIRST_ROW_HALO, range(1)) if node.per_clip else (self.context.halo[node], dispatch.rows)
        )
        launch, own = dispatch.launch, self._weights[node]
        block, weights = (bindings.arena, dispatch.weights) if dispatch.weights else (own.block, (own.at, 0))
        common = (*dispatch.x, *dispatch.y, halo.start, halo.stop, *weights, rows.start, rows.stop)
        own_values = [self._value(item, bindings.capacity) for item in dispatch.arguments]
        sets = (bindings.buffers, block)
        commands.dispatch(
            self.gpu.pipelines,
            launch.shader,
            sets,
            _pack([*common, *own_values, *launch.arguments]),
            launch.groups,
            pieces,
        )

    def scratch(self, node: Node, capacity: int) -> range:
        """The bytes that follow the node's tensor in the arena."""
        start = self.plan.offsets[node]
        return range(
            capacity * (start + self._tensor_bytes(node)), capacity * (start + self._frame_bytes(node))
        )

    def _own_passes(self, node: Node, shape: Shape, capacity: int) -> list[Pass]:
        kernel, tensor = self.kernels[node], partial(self._tensor, capacity=capacity)
        if isinstance(kernel, Routine):
            scratch_at = self._scratch_address(node, capacity)
            return kernel.passes(Site(shape.frames, shape.pieces, capacity, tensor, scratch_at))
        x, y = tensor(node.inputs[0] if node.inputs else node), tensor(node)
        if not node.inputs:
            x = x._replace(at=capacity * self.input_offsets[node])
        flops = min(shape.frames * shape.pieces, capacity) * node.frame_flops
        every_row = min(shape.frames, capacity) * node.rate
        if flops and shape.part:
            size = shape.part * node.rate
        elif flops > self.submission_flops and not self.context.divisible:
            # The clip cannot be cut, so the dispatch is split, to end before the system's watchdog strikes.
            size = ceil_div(every_row, ceil_div(flops, self.submission_flops))
        else:
            launch = kernel.launch(shape.rows(node, self.context), shape.pieces)
            return [[Dispatch(launch, x, y, kernel.arguments, flops)]]
        starts = range(0, every_row, size)
        part = Dispatch(kernel.launch(size, shape.pieces), x, y, kernel.arguments, flops // len(starts))
        return [[part._replace(rows=range(start, start + size)) for start in starts]]

    def _tensor(self, node: Node, capacity: int) -> Tensor:
        """To a shader, a per-clip vector is the first row of a tensor at the frame rate."""
        extra = 0 if node.per_clip else node.extra
        return Tensor(self._address(node, capacity), node.reserved_rows, extra, node.channels)

    def _value(self, argument: Argument, capacity: int) -> int | float:
        if isinstance(argument, Scratch):
            return self._scratch_address(argument.node, capacity)
        return self._address(argument, capacity) if isinstance(argument, Node) else argument

    def _address(self, node: Node, capacity: int) -> int:
        if node.is_integer:
            return capacity * self.input_offsets[node]
        if node.is_constant or node is self.graph.output:
            return 0
        return capacity * self.plan.offsets[node] // 16

    def _scratch_address(self, node: Node, capacity: int) -> int:
        return self.scratch(node, capacity).start // 16

    def _frame_bytes(self, node: Node) -> int:
        return self._tensor_bytes(node) + self.kernels[node].scratch_bytes

    def _tensor_bytes(self, node: Node) -> int:
        """The output goes straight to the host, and takes no room in the arena."""
        return 0 if node is self.graph.output else self.target.frame_bytes(node)


def _pack(values: Sequence[int | float]) -> bytes:
    """Attention's shifted addresses can be negative. They wrap, and the shader's additions wrap them back."""
    words = [value if isinstance(value, float) else value % (1 << 32) for value in values]
    return struct.pack("".join("f" if isinstance(word, float) else "I" for word in words), *words)
