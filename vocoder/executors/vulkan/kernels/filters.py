"""The kernel that filters each channel alone."""

from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, padded, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import Filter


def fir_filter(node: Node, op: Filter, target: Target) -> Kernel:
    stencil = op.stencil
    return Kernel(
        spread(target.shader("filter", node, TAPS=stencil.taps), octets(node.channels)),
        (stencil.left, stencil.up, stencil.down, stencil.trim),
        lambda: padded(op.weight, node.channels),
    )
