"""Kernels that read or write the host's buffer."""

from dataclasses import replace

from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, padded, spread
from vocoder.graph.node import Graph, Node
from vocoder.graph.ops import Input, Op, OverlapAdd


class StoreOutput(Op):
    """Copies its input to the host."""


class OverlapAddToHost(OverlapAdd):
    """Writes its samples to the host, in place of the arena."""


def ending_on_host(graph: Graph) -> Graph:
    if isinstance(op := graph.output.op, OverlapAdd):
        return Graph(replace(graph.output, op=OverlapAddToHost(op.envelope, stencil=op.stencil)))
    return Graph(graph.output.apply(StoreOutput()).named("output"))


def load_input(node: Node, op: Input, target: Target) -> Kernel:
    return Kernel(spread(target.shader("load_input", node, PER_CLIP=node.per_clip), octets(node.channels)))


def store_output(node: Node, op: StoreOutput, target: Target) -> Kernel:
    return Kernel(spread(target.shader("store_output", node), node.channels), to_host=True)


def overlap_add(node: Node, op: OverlapAdd, target: Target) -> Kernel:
    to_host = isinstance(op, OverlapAddToHost)
    return Kernel(
        spread(target.shader("overlap_add", node, TO_HOST=to_host), 1),
        (op.stencil.up, op.stencil.trim),
        lambda: padded(op.envelope, len(op.envelope)),
        to_host=to_host,
    )
