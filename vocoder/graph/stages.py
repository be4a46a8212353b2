"""A decoder's stages, which can each have a precision of their own.

Stage 0 runs at the frame rate, and every upsampling convolution begins the next.
"""

from collections.abc import Collection
from dataclasses import replace

from vocoder.graph.node import Graph, Node
from vocoder.graph.ops import Conv


def stage_costs(graph: Graph) -> list[int]:
    """The FLOPs per frame of each stage."""
    stages = _stages(graph)
    costs = [0] * (1 + max(stages.values()))
    for node, stage in stages.items():
        costs[stage] += node.frame_flops
    return costs


def with_fp32_stages(graph: Graph, chosen: Collection[int]) -> Graph:
    """The same graph, with these stages' tensors stored as fp32 at every precision."""
    if not chosen:
        return graph
    rebuilt: dict[Node, Node] = {}
    for node, stage in _stages(graph).items():
        inputs = tuple(rebuilt.get(source, source) for source in node.inputs)
        rebuilt[node] = replace(node, inputs=inputs, fp32=node.fp32 or stage in chosen)
    return Graph(rebuilt[graph.output])


def _stages(graph: Graph) -> dict[Node, int]:
    """A node belongs with the others of its rate, so that the terms of a sum are stored alike."""
    starts = sorted(
        {node.rate for node in graph.nodes if isinstance(node.op, Conv) and node.op.stencil.up > 1}
    )
    return {node: sum(node.rate >= start for start in starts) for node in graph.nodes}
