"""Arena planning: tensors that are never alive together share an address."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vocoder.graph.node import Node


@dataclass(frozen=True)
class MemoryPlan:
    offsets: dict[Node, int]
    size: int


def plan_memory(steps: Sequence[Sequence[Node]], size_of: Callable[[Node], int]) -> MemoryPlan:
    """Gives each node the lowest gap that is free from its step to that of its last reader.

    The nodes of one step may run together. Sizes are per frame, so that one plan serves every length.
    """
    last_read = {source: index for index, step in enumerate(steps) for n in step for source in n.inputs}
    offsets: dict[Node, int] = {}
    alive: list[Node] = []
    for index, step in enumerate(steps):
        alive = [node for node in alive if last_read.get(node, len(steps)) >= index]
        for node in step:
            offset = 0
            for other in sorted(alive, key=offsets.__getitem__):
                if offsets[other] - offset >= size_of(node):
                    break
                offset = max(offset, offsets[other] + size_of(other))
            offsets[node] = offset
            alive.append(node)
    return MemoryPlan(offsets, max(offset + size_of(node) for node, offset in offsets.items()))
