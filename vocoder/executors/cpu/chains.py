"""Finds the nodes that a block of rows can pass through without waiting for any other block."""

from vocoder.graph.node import Graph, Node
from vocoder.graph.stencil import POINTWISE

Chain = list[Node]  # each node after the first reads only its own rows of those before it


def chained_levels(graph: Graph) -> list[list[Chain]]:
    """As `graph.levels`, with chains for nodes. The input stands alone."""
    levels = [[[graph.input]]]
    place = {graph.input: (0, 0)}  # level, and chain within it
    for node in graph.nodes[1:]:
        sources = [(place[x], node.op.reads(index)) for index, x in enumerate(node.inputs) if x in place]
        level, chain = max(at for at, _ in sources)
        local = all(source == ((level, chain), POINTWISE) for source in sources if source[0][0] == level)
        # A whole-clip op may be a single block, which would hold the rest of its chain to one core.
        if (
            not (level and local and node.op.stencil == POINTWISE)
            or levels[level][chain][0].op.stencil.whole_clip
        ):
            level += 1
            if level == len(levels):
                levels.append([])
            chain = len(levels[level])
            levels[level].append([])
        levels[level][chain].append(node)
        place[node] = level, chain
    return levels
