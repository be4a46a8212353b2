"""Kernels that read integers from a codec's input: its tokens, and the keys of its noise."""

from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, octets, padded, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import Lookup, Noise


def lookup(node: Node, op: Lookup, target: Target) -> Kernel:
    return Kernel(
        spread(target.shader("lookup", node, SUMMED=op.summed), octets(node.channels)),
        (op.first, *op.table.shape),
        lambda: padded(op.table, op.table.shape[2]),
    )


def noise(node: Node, op: Noise, target: Target) -> Kernel:
    terms = node.inputs[1:]
    shader = target.shader("noise", node, ADDS=bool(terms))
    return Kernel(spread(shader, octets(node.channels)), (op.first, op.stream, *terms))
