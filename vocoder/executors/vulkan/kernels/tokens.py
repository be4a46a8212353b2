"""Kernels that read integers from a codec's input: its tokens, and the keys of its noise."""

from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import Lookup, Noise


def lookup(node: Node, op: Lookup, target: Target) -> Kernel:
    codebooks, size, width = op.table.shape
    shader = target.shader("lookup", node, SUMMED=op.summed, CODEBOOKS=codebooks)
    launch = spread(shader, 4 * octets(node.channels))
    return Kernel(launch, (size, width), op.table.ravel)


def noise(node: Node, op: Noise, target: Target) -> Kernel:
    terms = node.inputs[1:]
    shader = target.shader("noise", node, ADDS=bool(terms))
    return Kernel(spread(shader, octets(node.channels)), (op.stream, *terms))
