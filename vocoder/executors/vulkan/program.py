"""A graph made ready for one GPU: its kernels, their weights and their places in the arena."""

import struct
from collections.abc import Sequence
from contextlib import ExitStack
from operator import attrgetter

import numpy as np

from vocoder.executors.vulkan.driver.commands import Commands
from vocoder.executors.vulkan.driver.descriptors import DescriptorSet
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.kernels.kernel import Launch, Target
from vocoder.executors.vulkan.kernels.lowering import lower
from vocoder.executors.vulkan.weights import upload_weights
from vocoder.executors.vulkan.windows import Shape
from vocoder.graph.context import Context
from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, Node


class Program:
    def __init__(self, gpu: Gpu, graph: Graph, context: Context, target: Target, owner: ExitStack) -> None:
        self.gpu, self.graph, self.context = gpu, graph, context
        self.target = target
        self.kernels = {node: lower(node, self.target) for node in graph.nodes}
        # Within a level the largest kernel goes first, and the others fill the cores that it leaves idle.
        self.levels = [sorted(level, key=attrgetter("frame_flops"), reverse=True) for level in graph.levels]
        self.plan = plan_memory(self.levels, self._frame_bytes)
        # Kernels without weights still need a buffer bound.
        packers = {node: k.weights or (lambda: np.zeros(4, np.float32)) for node, k in self.kernels.items()}
        self._weights = upload_weights(gpu, packers, owner)

    def launches(self, shape: Shape) -> dict[Node, Launch]:
        return {n: k.launch(shape.rows(n, self.context), shape.pieces) for n, k in self.kernels.items()}

    def record(
        self,
        commands: Commands,
        node: Node,
        launch: Launch,
        pieces: int,
        buffers: DescriptorSet,
        capacity: int,
    ) -> None:
        """One dispatch, in a workspace for `capacity` frames."""
        x, halo, weights = (
            node.inputs[0] if node.inputs else node,
            self.context.halo[node],
            self._weights[node],
        )
        tensors = [field for t in (x, node) for field in (t, t.rate, t.extra, t.channels)]
        arguments = [*tensors, halo.start, halo.stop, weights.at, *self.kernels[node].arguments]
        values = [self._address(item, capacity) if isinstance(item, Node) else item for item in arguments]
        sets = (buffers, weights.block)
        commands.dispatch(self.gpu.pipelines, launch.shader, sets, _pack(values), launch.groups, pieces)

    def _address(self, node: Node, capacity: int) -> int:
        if node.is_constant:
            return 0
        if self.kernels[node].to_host:
            return capacity * self.graph.input.channels  # the output follows the input
        return capacity * self.plan.offsets[node] // 16

    def _frame_bytes(self, node: Node) -> int:
        return 0 if self.kernels[node].to_host else node.rate * self.target.row_bytes(node)


def _pack(values: Sequence[int | float]) -> bytes:
    return struct.pack("".join("f" if isinstance(value, float) else "i" for value in values), *values)
