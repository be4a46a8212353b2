from vocoder.executors.cpu.schedule import chained_levels

from vocoder.diagnostics.kernel_cases import weight
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input


def test_a_chain_ends_where_a_node_needs_other_rows_or_another_chain():
    x = graph_input(4)
    first = x.unary("sin")
    second = first + x
    left, right = (layers.conv(second, weight(4, 4, taps)) for taps in (3, 5))
    after = left.unary("cos")
    total = after + right
    levels = [set(map(tuple, level)) for level in chained_levels(Graph(total), longest=9)]
    assert levels == [{(x,)}, {(first, second)}, {(left, after), (right,)}, {(total,)}]


def test_chains_of_one_are_the_graphs_own_levels(define):
    graph = define("hifigan").graph
    assert chained_levels(graph, longest=1) == [[[node] for node in level] for level in graph.levels]
