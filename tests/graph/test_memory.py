import itertools

from hypothesis import given
from hypothesis import strategies as st

from vocoder.graph.memory import plan_memory
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.ops import Op


def size(node):
    return node.channels


@given(
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99), st.integers(1, 9)), min_size=1, max_size=40)
)
def test_tensors_that_are_alive_together_never_overlap(recipe):
    nodes = [graph_input(3)]
    for a, b, channels in recipe:
        nodes.append(nodes[a % len(nodes)].apply(Op(), nodes[b % len(nodes)], channels=channels))
    graph = Graph(nodes[0].apply(Op(), *nodes[1:]))
    plan = plan_memory(graph.levels, size)

    level = {node: index for index, nodes in enumerate(graph.levels) for node in nodes}
    dies = {node: max((level[n] for n in level if node in n.inputs), default=999) for node in level}
    for a, b in itertools.combinations(graph.nodes, 2):
        if level[a] <= dies[b] and level[b] <= dies[a]:
            assert (
                plan.offsets[a] + size(a) <= plan.offsets[b] or plan.offsets[b] + size(b) <= plan.offsets[a]
            )
    assert plan.size == max(plan.offsets[node] + size(node) for node in graph.nodes)


def test_a_chain_needs_two_buffers():
    x = graph_input(7)
    for _ in range(50):
        x = x.unary("sin")
    assert plan_memory(Graph(x).levels, size).size == 14
