"""Kernels that read the host's upload buffer, or write its download buffer."""

from vocoder.executors.vulkan.kernels.kernel import Kernel, Rows, Target, spread, vec8s
from vocoder.graph.node import Graph, Node
from vocoder.graph.ops import Input, Lookup, Noise, Op


class StoreOutput(Op):
    """Copies its input to the host."""


def ending_on_host(graph: Graph) -> Graph:
    return Graph(graph.output.apply(StoreOutput()).named("output"))


def load_input(node: Node, op: Input, target: Target) -> Kernel:
    return Kernel(spread(target.shader("load_input", node), vec8s(node.channels)), (Rows(node),))


def store_output(node: Node, op: StoreOutput, target: Target) -> Kernel:
    return Kernel(spread(target.shader("store_output", node), node.channels))


def lookup(node: Node, op: Lookup, target: Target) -> Kernel:
    codebooks, size, width = op.table.shape
    shader = target.shader("lookup", node, SUMMED=op.summed, CODEBOOKS=codebooks)
    launch = spread(shader, 4 * vec8s(node.channels))
    return Kernel(launch, (Rows(node.inputs[0]), size, width), op.table.ravel)


def noise(node: Node, op: Noise, target: Target) -> Kernel:
    terms = node.inputs[1:]
    shader = target.shader("noise", node, ADDS=bool(terms))
    return Kernel(spread(shader, vec8s(node.channels)), (Rows(node.inputs[0]), op.stream, *terms))
