"""Dataflow patterns, and the rewriting of a graph by rules made of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from vocoder.graph.node import Graph, Node
from vocoder.graph.ops import Binary, Op, Unary

Bindings = dict[str, Node]


@dataclass(frozen=True)
class Pattern:
    """Matches a node that passes `test`. A name that occurs twice must be one and the same node.

    A pattern with `inputs` is consumed by the rule, so its node may have no user outside the match.
    """

    test: Callable[[Node], bool]
    inputs: tuple["Pattern", ...] | None = None
    name: str | None = None
    commutes: bool = False

    def into(self, op: type[Op], name: str | None = None, *others: "Pattern") -> "Pattern":
        return Pattern(lambda node: isinstance(node.op, op), (self, *others), name)

    def unary(self, kind: str, name: str | None = None) -> "Pattern":
        return Pattern(lambda node: isinstance(node.op, Unary) and node.op.kind == kind, (self,), name)

    def named(self, name: str) -> "Pattern":
        return replace(self, name=name)

    def binary(self, kind: str, other: "Pattern") -> "Pattern":
        def test(node: Node) -> bool:
            return isinstance(node.op, Binary) and node.op.kind == kind

        return Pattern(test, (self, other), commutes=kind in ("add", "mul"))

    def __add__(self, other: "Pattern") -> "Pattern":
        return self.binary("add", other)

    def __sub__(self, other: "Pattern") -> "Pattern":
        return self.binary("sub", other)

    def __mul__(self, other: "Pattern") -> "Pattern":
        return self.binary("mul", other)

    def __truediv__(self, other: "Pattern") -> "Pattern":
        return self.binary("div", other)


def tensor(name: str) -> Pattern:
    return Pattern(lambda node: not node.is_constant, name=name)


def parameter(name: str) -> Pattern:
    return Pattern(lambda node: node.is_constant, name=name)


@dataclass(frozen=True)
class Rule:
    """`build` gets the matched root and the named nodes, and returns the replacement or None."""

    name: str
    pattern: Pattern
    build: Callable[..., Node | None]
    mixed_storage: bool = False  # the consumed nodes need not be stored as the root is
    takes_vectors: bool = False  # its kernel expects per-clip vectors


def rewrite(graph: Graph, rules: Iterable[Rule]) -> tuple[Graph, Counter[str]]:
    """Applies each rule in turn to the whole graph. Also returns how often each one fired."""
    fired: Counter[str] = Counter()
    for rule in rules:
        uses = graph.uses.copy()
        rebuilt: dict[Node, Node] = {}
        for old in graph.nodes:
            node = old
            if any(source in rebuilt for source in old.inputs):
                node = replace(old, inputs=tuple(rebuilt.get(source, source) for source in old.inputs))
            if fused := _apply(rule, node, uses):
                node = replace(fused, identity=node.identity)
                fired[rule.name] += 1
            if node is not old:
                rebuilt[old] = node
                uses[node] = uses[old]
        if rebuilt:
            graph = Graph(rebuilt[graph.output])
    return graph, fired


def _apply(rule: Rule, root: Node, uses: Counter[Node]) -> Node | None:
    if not rule.pattern.test(root):
        return None
    for bindings, consumed in _match(rule.pattern, root, {}):
        inner = set(consumed) - {root}
        inner_uses = Counter(source for node in {root, *inner} for source in node.inputs)
        private = all(uses[node] == inner_uses[node] for node in inner)
        alike = rule.mixed_storage or all(node.fp32 == root.fp32 for node in inner)
        # Most fused kernels read all their operands row by row, which a per-clip vector does not allow.
        by_rows = rule.takes_vectors or not any(
            source.per_clip for node in consumed for source in node.inputs
        )
        if private and alike and by_rows and (fused := rule.build(root, **bindings)):
            return fused
    return None


def _match(pattern: Pattern, node: Node, bindings: Bindings) -> Iterator[tuple[Bindings, list[Node]]]:
    """Every way in which `pattern` fits `node`: the named nodes, and the consumed ones."""
    if not pattern.test(node):
        return
    if pattern.name:
        if bindings.get(pattern.name, node) is not node:
            return
        bindings = {**bindings, pattern.name: node}
    if pattern.inputs is None:
        yield bindings, []
    elif len(pattern.inputs) == len(node.inputs):
        for sources in (node.inputs, node.inputs[::-1]) if pattern.commutes else (node.inputs,):
            partial = [(bindings, [node])]
            for part, source in zip(pattern.inputs, sources, strict=True):
                partial = [
                    (more, consumed + also)
                    for known, consumed in partial
                    for more, also in _match(part, source, known)
                ]
            yield from partial
