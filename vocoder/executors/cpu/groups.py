"""Groups: narrow layers that one thread computes together, a stretch of rows at a time, in its cache.

Only a group's last node is stored whole. Neighbouring tasks both compute the few rows between them that
the others need, so they never wait for each other.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from vocoder.executors.cpu.lowering import is_compiled
from vocoder.executors.cpu.target import pitch_of
from vocoder.graph.node import Graph, Node

TASK_VALUES = 1 << 15  # of each tensor, so that the few that are alive fit the second-level cache
MAX_PITCH = 128  # a wider layer gains more from using each weight on many rows
MAX_OVERLAP = 1 / 8


@dataclass(eq=False)
class Group:
    last: Node
    # The rows before and after a task's own that each node must provide. Readers come first.
    halos: dict[Node, tuple[int, int]] = field(default_factory=dict)

    @property
    def nodes(self) -> list[Node]:
        return list(reversed(self.halos))

    @property
    def max_rows(self) -> int:
        return TASK_VALUES // max(pitch_of(node.channels) for node in self.halos)

    def admits(self, node: Node, readers: list[Node]) -> bool:
        """Adds the node if it suits the group, which holds all its readers."""
        if not all(map(_is_narrow, [node, *readers])) or (node.rate, node.extra) != (
            self.last.rate,
            self.last.extra,
        ):
            return False
        reads = [
            (self.halos[reader], reader.op.reads(index))
            for reader in readers
            for index, source in enumerate(reader.inputs)
            if source is node
        ]
        # A reflection may reach rows that lie outside the halo.
        if any(stencil.edge == "reflect" or stencil.trim for _, stencil in reads):
            return False
        before = max(halo[0] + stencil.left for halo, stencil in reads)
        after = max(halo[1] + stencil.span - 1 - stencil.left for halo, stencil in reads)
        if before + after > MAX_OVERLAP * min(self.max_rows, TASK_VALUES // pitch_of(node.channels)):
            return False
        self.halos[node] = before, after
        return True


def grouped_levels(graph: Graph, joined: bool) -> list[list[Group]]:
    """The groups of a level do not depend on each other. The first level holds the inputs."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    group_of: dict[Node, Group] = {}
    for node in reversed(graph.nodes):
        group, *others = {group_of[reader] for reader in readers[node]} or [None]
        if not (joined and group and not others and group.admits(node, readers[node])):
            group = Group(node, {node: (0, 0)})
        group_of[node] = group
        for source in node.inputs:
            readers[source].append(node)

    depths: dict[Group, int] = {}
    levels: dict[int, list[Group]] = defaultdict(list)
    for group in (group_of[node] for node in graph.nodes if group_of[node].last is node):
        sources = {group_of[x] for node in group.halos for x in node.inputs if not x.is_constant} - {group}
        depths[group] = max((depths[source] + 1 for source in sources), default=0)
        levels[depths[group]].append(group)
    return [levels[depth] for depth in sorted(levels)]


def _is_narrow(node: Node) -> bool:
    return is_compiled(node) and not node.per_clip and pitch_of(node.channels) <= MAX_PITCH
