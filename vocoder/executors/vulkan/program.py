"""A graph made ready for one GPU: its kernels, their weights, and the dispatches that a chunk needs."""

import struct
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from vocoder.executors.vulkan.chunks import Shape
from vocoder.executors.vulkan.driver.commands import Commands
from vocoder.executors.vulkan.driver.pipelines import DescriptorSet
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels.kernel import Dispatch, Pass, Routine, Site, Target, ceil_div
from vocoder.executors.vulkan.kernels.lowering import lower
from vocoder.executors.vulkan.layout import Layout, Lowered
from vocoder.executors.vulkan.shader import Shader
from vocoder.executors.vulkan.states import States
from vocoder.executors.vulkan.weights import upload_weights
from vocoder.graph.context import Context
from vocoder.graph.node import Graph, Node

NodePass = list[tuple[Node, Dispatch]]  # a pass of several nodes


class Bindings(NamedTuple):
    """What a dispatch needs of its workspace."""

    layout: Layout
    buffers: DescriptorSet
    arena: DescriptorSet  # or the streams' states, in the place of weights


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
        self.kernels = {node: lower(node, self.target) for node in graph.nodes if not node.is_integer}
        levels = ([node for node in level if node in self.kernels] for level in graph.levels)
        self.levels = list(filter(None, levels))
        self.lowered = Lowered(graph, context, target, self.kernels, self.levels)
        self.frame_sizes = self.layout(1).sizes
        # Kernels without weights still need a buffer bound.
        packers = {node: k.weights or (lambda: np.zeros(4, np.float32)) for node, k in self.kernels.items()}
        self._weights = upload_weights(gpu, packers, owner)
        self.states = owner.enter_context(closing(States(gpu, self.lowered, self.frame_sizes.arena)))

    def layout(self, capacity: int) -> Layout:
        return Layout(self.lowered, capacity)

    def passes(self, nodes: Sequence[Node], shape: Shape, layout: Layout) -> list[NodePass]:
        """Independent nodes' dispatches from barrier to barrier."""
        merged: dict[int, NodePass] = {}
        for node in nodes:
            for index, one_pass in enumerate(self._own_passes(node, shape, layout)):
                merged.setdefault(index, []).extend((node, dispatch) for dispatch in one_pass)
        return list(merged.values())

    def work(self, steps: Sequence[Sequence[Node]], shape: Shape, layout: Layout) -> list[list[NodePass]]:
        """Each step's passes. A stream's rows come back beside the new ones, and are saved a step later."""
        work = [self.passes(step, shape, layout) for step in steps]
        for passes, step, before in zip(work, steps, [(), *steps], strict=False) if shape.streamed else ():
            passes[0] += self.states.copies(step, layout, False) + self.states.copies(before, layout, True)
        return work

    def shaders(self, shape: Shape, layout: Layout) -> set[Shader]:
        passes = self.passes(list(self.kernels), shape, layout)
        return {dispatch.launch.shader for one_pass in passes for _, dispatch in one_pass}

    def record(
        self, commands: Commands, node: Node, dispatch: Dispatch, pieces: int, bindings: Bindings
    ) -> None:
        halo, rows = bindings.layout.halo(node), range(1) if node.per_clip else dispatch.rows
        launch, own = dispatch.launch, self._weights[node]
        block, weights = (bindings.arena, dispatch.weights) if dispatch.weights else (own.block, (own.at, 0))
        common = (*dispatch.x, *dispatch.y, halo.start, halo.stop, *weights, rows.start, rows.stop)
        own_values = [word for item in dispatch.arguments for word in bindings.layout.words(item)]
        commands.dispatch(
            self.gpu.pipelines,
            launch.shader,
            (bindings.buffers, block),
            _pack([*common, *own_values, *launch.arguments]),
            launch.groups,
            1 if launch.packed else pieces,
        )

    def _own_passes(self, node: Node, shape: Shape, layout: Layout) -> list[Pass]:
        kernel, capacity = self.kernels[node], layout.capacity
        if isinstance(kernel, Routine):
            site = Site(shape.frames, shape.pieces, capacity, layout.tensor, layout.scratch_address(node))
            return kernel.passes(site)
        x, y = layout.tensor(node.inputs[0]) if node.inputs else layout.uploaded(node), layout.tensor(node)
        flops = min(shape.frames * shape.pieces, capacity) * node.frame_flops
        every_row = min(shape.frames, capacity) * node.rate
        if flops and shape.part:
            size = shape.part * node.rate
        elif flops > self.submission_flops and not self.context.divisible:
            # The clip cannot be cut, so the dispatch is split, to end before the system's watchdog strikes.
            size = ceil_div(every_row, ceil_div(flops, self.submission_flops))
        else:
            launch = (shape.streamed and kernel.stream_launch) or kernel.launch
            return [[Dispatch(launch(layout.rows(node, shape), shape.pieces), x, y, kernel.arguments, flops)]]
        starts = range(0, every_row, size)
        part = Dispatch(kernel.launch(size, shape.pieces), x, y, kernel.arguments, flops // len(starts))
        return [[part._replace(rows=range(start, start + size)) for start in starts]]


def _pack(values: Sequence[int | float]) -> bytes:
    """Attention's shifted addresses can be negative. They wrap, and the shader's additions wrap them back."""
    words = [value if isinstance(value, float) else value % (1 << 32) for value in values]
    return struct.pack("".join("f" if isinstance(word, float) else "I" for word in words), *words)
