"""Nodes, the operators that build them, and the graph that they form."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.graph import ops
from vocoder.graph.ops import Binary, BinaryKind, Constant, Input, Op, Unary, UnaryKind
from vocoder.graph.stencil import POINTWISE

Features = Mapping[str, Array]  # a clip's array for each input of a graph, as [channels, rows]


class GraphError(VocoderError):
    """A graph that the executors cannot run."""


@dataclass(frozen=True, eq=False)
class Node:
    """A [time, channel] tensor and the op that makes it. A clip of n frames has n * rate + extra rows.

    A per-clip vector, such as a speaker's, has a rate of 0 and one extra row.
    """

    op: Op
    inputs: tuple["Node", ...] = field(repr=False)
    channels: int
    rate: int = 1
    extra: int = 0
    fp32: bool = False  # stored as fp32 at every precision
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
    def is_integer(self) -> bool:
        return isinstance(self.op, Input) and self.op.integer

    @property
    def per_clip(self) -> bool:
        return self.rate == 0

    @property
    def reserved_rows(self) -> int:
        """Rows of memory for each frame. A per-clip vector uses the first frame's."""
        return max(self.rate, 1)

    @property
    def frame_flops(self) -> int:
        return 2 * self.op.products * self.rate // self.op.stencil.up

    def apply(self, op: Op, *others: "Node", channels: int | None = None) -> "Node":
        """The result of `op` on this node and `others`."""
        stencil = op.stencil
        return _checked(
            Node(
                op,
                (self, *others),
                channels or self.channels,
                self.rate * stencil.up // stencil.down,
                self.extra * stencil.up // stencil.down + stencil.grow,
                self.fp32,
                self.name,
            )
        )

    def named(self, name: str) -> "Node":
        return replace(self, name=name)

    def stored(self, *, fp32: bool) -> "Node":
        return replace(self, fp32=fp32)

    def unary(self, kind: UnaryKind) -> "Node":
        return self.apply(Unary(kind))

    def leaky(self, slope: float) -> "Node":
        return self.apply(Unary("leaky", slope))

    def binary(self, kind: BinaryKind, other: "Node | Floats | float") -> "Node":
        operands = self, other if isinstance(other, Node) else constant(other)
        # The result takes its rows and its storage type from the larger operand.
        larger = max(operands, key=lambda node: (not node.is_constant, node.rate, node.channels))
        channels = max(node.channels for node in operands)
        return _checked(
            replace(larger, op=Binary(kind), inputs=operands, channels=channels, identity=object())
        )

    def __add__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("add", other)

    def __sub__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("sub", other)

    def __mul__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("mul", other)

    def __truediv__(self, other: "Node | Floats | float") -> "Node":
        return self.binary("div", other)


def graph_input(
    channels: int, name: str = "frames", *, rate: int = 1, extra: int = 0, fp32: bool = True
) -> Node:
    """Floats at `rate` rows for each frame: a mel, latents, or a signal such as a pitch source.

    Only a graph that decodes clips whole can take `extra` rows.
    """
    return Node(Input(name), (), channels, rate, extra, fp32=fp32, name=name)


def token_input(channels: int, name: str = "tokens") -> Node:
    return Node(Input(name, integer=True), (), channels, fp32=True, name=name)


def vector_input(channels: int, name: str) -> Node:
    """One row for the whole clip."""
    return Node(Input(name), (), channels, rate=0, extra=1, fp32=True, name=name)


def constant(value: Floats | float) -> Node:
    array = np.asarray(value, np.float32).reshape(-1)
    return Node(Constant(array), (), array.size, fp32=True)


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
        self.inputs = {node.op.name: node for node in self.nodes if isinstance(node.op, Input)}
        if len(self.inputs) != sum(isinstance(node.op, Input) for node in self.nodes):
            raise GraphError("Two inputs of a graph have the same name.")
        if output.per_clip or output.is_integer or not self.inputs:
            raise GraphError("A graph's output must be floats that follow the frames of an input.")
        self._clock = min((node.rate, name) for name, node in self.inputs.items() if not node.per_clip)

    def frames(self, features: Features) -> int:
        rate, name = self._clock
        return int(features[name].shape[1]) // rate

    def part(self, features: Features, start: int, stop: int) -> Features:
        """Views of the frames from `start` to `stop`."""
        return {
            name: features[name]
            if x.per_clip
            else features[name][:, start * x.rate : stop * x.rate + x.extra]
            for name, x in self.inputs.items()
        }

    def joined(self, first: Features, second: Features) -> Features:
        """The frames of both, with the per-clip vectors of the second."""
        vectors = {name for name, x in self.inputs.items() if x.per_clip}
        return {name: x if name in vectors else np.hstack([first[name], x]) for name, x in second.items()}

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


def _checked(node: Node) -> Node:
    if fault := _fault(node):
        raise GraphError(f"{node.name}: {type(node.op).__name__} cannot be computed, because {fault}.")
    return node


def _fault(node: Node) -> str | None:
    """Why the executors could not compute this node, if they could not."""
    op, stencil, (x, *others) = node.op, node.op.stencil, node.inputs
    if x.is_integer != isinstance(op, (ops.Lookup, ops.Noise)) or any(other.is_integer for other in others):
        return "only lookups and noise take integers, and they take nothing else"
    if x.per_clip and stencil != POINTWISE:
        return "a per-clip vector has no neighbouring rows"
    if x.rate * stencil.up % stencil.down:
        return f"a stride of {stencil.down} does not divide its input's {x.rate} rows for each frame"
    if isinstance(op, Binary):
        operands = [source for source in node.inputs if not (source.is_constant or source.per_clip)]
        if any(source.channels not in (1, node.channels) for source in node.inputs):
            return "its operands have different numbers of channels"
    else:
        operands = [] if isinstance(op, ops.WeightedSum) else [x, *others]
    if len({(source.rate, source.extra) for source in operands}) > 1:
        return "its operands have different numbers of rows"
    if isinstance(op, ops.Conv) and stencil.down > 1:
        return "only `layers.strided_conv` makes a convolution with a stride"
    if op.input_channels not in (None, x.channels):
        return f"it takes {op.input_channels} channels, not {x.channels}"
    return None
