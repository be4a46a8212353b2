"""Attention within windows, from rotary positions to the weighted sum, as one kernel."""

from dataclasses import dataclass

from vocoder.executors.vulkan.kernels.kernel import Kernel, Launch, Target, ceil_div, octets
from vocoder.executors.vulkan.kernels.scores import rotary_angles
from vocoder.graph.node import Node
from vocoder.graph.ops import Op, Rotary
from vocoder.graph.stencil import Stencil


@dataclass(frozen=True, eq=False)
class WindowAttention(Op):
    """From values, queries and keys. `rotary` has the window's length, and half a head's width."""

    rotary: Rotary
    scale: float

    def reads(self, index: int) -> Stencil:
        return self.stencil

    @property
    def shared_bytes(self) -> int:
        window, half = self.rotary.cos.shape
        return int(4 * window * (3 * (2 * half + 4) + window))


def window_attention(node: Node, op: WindowAttention, target: Target) -> Kernel:
    window, half = op.rotary.cos.shape
    heads = node.channels // (2 * half)
    shader = target.shader("window_attention", node, WINDOW=window, HEAD=octets(2 * half))

    def launch(rows: int, pieces: int) -> Launch:
        return Launch(shader, heads * (ceil_div(rows - 1, window) + 1))  # the rows may begin inside a window

    return Kernel(launch, (float(op.scale), *node.inputs[1:]), lambda: rotary_angles(op.rotary))
