"""Finds the nodes that a block of rows can pass through without waiting for any other block."""

from vocoder.graph.node import Graph, Node
from vocoder.graph.stencil import POINTWISE

Chain = list[Node]  # each node after the first reads only its own rows of those before it


def chained_levels(graph: Graph, longest: int) -> list[list[Chain]]:
    """As `graph.levels`, with chains for nodes. The inputs stand alone."""
    levels = [[[node] for node in graph.inputs.values()]]
    place = {chain[0]: (0, index) for index, chain in enumerate(levels[0])}  # level, and chain within it
    for node in (node for node in graph.nodes if node.inputs):
        sources = [(place[x], node.op.reads(index)) for index, x in enumerate(node.inputs) if x in place]
        level, index = max(at for at, _ in sources)
        chain = levels[level][index]
        local = all((at, stencil) == ((level, index), POINTWISE) for at, stencil in sources if at[0] == level)
        # A whole-clip op may be a single block, which would hold the rest of its chain to one core.
        has_room = level > 0 and len(chain) < longest and not chain[0].op.stencil.whole_clip
        if not (local and has_room and node.rate == chain[0].rate and node.op.stencil == POINTWISE):
            level += 1
            if level == len(levels):
                levels.append([])
            index = len(levels[level])
            levels[level].append([])
        levels[level][index].append(node)
        place[node] = level, index
    return levels
