"""Kernels that read or write the host's buffer."""

from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, padded, spread
from vocoder.graph.node import Graph, Node
from vocoder.graph.ops import Input, Op, OverlapAdd


class StoreOutput(Op):
    """Copies its input to the host."""


def ending_on_host(graph: Graph) -> Graph:
    if isinstance(graph.output.op, OverlapAdd):
        return graph
    return Graph(graph.output.apply(StoreOutput()).named("output"))


def load_input(node: Node, op: Input, target: Target) -> Kernel:
    return Kernel(spread(target.shader("load_input", node), octets(node.channels)))


def store_output(node: Node, op: StoreOutput, target: Target) -> Kernel:
    return Kernel(spread(target.shader("store_output", node), node.channels), to_host=True)


def overlap_add(node: Node, op: OverlapAdd, target: Target) -> Kernel:
    return Kernel(
        spread(target.shader("overlap_add", node), 1),
        (op.stencil.up, op.stencil.trim),
        lambda: padded(op.envelope, len(op.envelope)),
        to_host=True,
    )
