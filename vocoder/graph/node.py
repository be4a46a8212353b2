"""Nodes, the operators that build them, and the graph that they form."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.graph.ops import Binary, BinaryKind, Constant, Input, Op, Unary, UnaryKind


@dataclass(frozen=True, eq=False)
class Node:
    """A [time, channel] tensor and the op that makes it. A clip of n frames has n * rate + extra rows."""

    op: Op
    inputs: tuple["Node", ...] = field(repr=False)
    channels: int
    rate: int = 1
    extra: int = 0
    wide: bool = False  # stored as fp32 at every precision
    name: str = ""  # the checkpoint layer that this node belongs to
    # Stays the same through fusion, and so pairs a fused node with the naive one that has its values.
    # None where there is no such node.
    identity: object = field(default_factory=object, repr=False)

    def rows(self, frames: int) -> int:
        return frames * self.rate + self.extra

    @property
    def is_constant(self) -> bool:
        return isinstance(self.op, Constant)

    @property
    def frame_flops(self) -> int:
        return 2 * self.op.products * self.rate // self.op.stencil.up

    def apply(self, op: Op, *others: "Node", channels: int | None = None) -> "Node":
        """The result of `op` on this node and `others`."""
        stencil = op.stencil
        return Node(
            op,
            (self, *others),
            channels or max(node.channels for node in (self, *others)),
            self.rate * stencil.up // stencil.down,
            self.extra * stencil.up // stencil.down + stencil.grow,
            self.wide,
            self.name,
        )

    def named(self, name: str) -> "Node":
        return replace(self, name=name)

    def stored(self, *, wide: bool) -> "Node":
        return replace(self, wide=wide)

    def unary(self, kind: UnaryKind) -> "Node":
        return self.apply(Unary(kind))

    def leaky(self, slope: float) -> "Node":
        return self.apply(Unary("leaky", slope))

    def binary(self, kind: BinaryKind, other: "Node | Floats | float") -> "Node":
        right = other if isinstance(other, Node) else constant(other)
        # The result is stored as the operand that gives it its shape.
        if self.is_constant or (self.channels < right.channels and not right.is_constant):
            return replace(right, op=Binary(kind), inputs=(self, right), identity=object())
        return self.apply(Binary(kind), right)

    def __add__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("add", other)

    def __sub__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("sub", other)

    def __mul__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("mul", other)

    def __truediv__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("div", other)


def graph_input(channels: int, *, wide: bool = True) -> Node:
    return Node(Input(), (), channels, wide=wide, name="input")


def constant(value: Floats | float) -> Node:
    array = np.asarray(value, np.float32).reshape(-1)
    return Node(Constant(array), (), array.size, wide=True)


class Graph:
    """All the tensors that `output` depends on, each after its inputs. Constants are operands, not steps."""

    def __init__(self, output: Node) -> None:
        self.output = output
        sources: dict[Node, list[Node]] = {}
        pending = [output]
        while pending:
            node = pending.pop()
            if node not in sources:
                sources[node] = [source for source in node.inputs if not source.is_constant]
                pending += sources[node]
        self.nodes = list(TopologicalSorter(sources).static_order())
        self.input = self.nodes[0]

    @cached_property
    def uses(self) -> Counter[Node]:
        return Counter([self.output, *(source for node in self.nodes for source in node.inputs)])

    @cached_property
    def levels(self) -> list[list[Node]]:
        """The nodes in groups whose members do not depend on each other."""
        depth: dict[Node, int] = {}
        levels: dict[int, list[Node]] = {}
        for node in self.nodes:
            depth[node] = 1 + max((depth.get(source, 0) for source in node.inputs), default=0)
            levels.setdefault(depth[node], []).append(node)
        return list(levels.values())
