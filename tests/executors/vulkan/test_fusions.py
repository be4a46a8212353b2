import pytest

from vocoder.diagnostics.kernel_cases import snake, values, weight
from vocoder.executors.vulkan.kernels.fusions import RULES
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.patterns import rewrite
from vocoder.graph.rules import fuse


def gpu_ops(output):
    graph, _ = rewrite(fuse(Graph(output))[0], RULES)
    return [type(node.op).__name__ for node in graph.nodes[1:]]


@pytest.fixture
def x():
    return graph_input(5)


def product(x):
    return layers.linear(x, weight(5, 5))


def test_a_snake_joins_the_residual_before_it(x):
    assert gpu_ops(snake(product(x) + x)) == ["ConvThenSnake"]


def test_a_snake_stays_apart_from_a_sum_that_is_activated_or_used_again(x):
    assert gpu_ops(snake(snake(product(x)) + x)) == ["Conv", "Snake"]
    total = product(x) + x
    assert gpu_ops(snake(total) * total) == ["Conv", "Snake", "Binary"]


def test_a_spectral_head_is_one_product_unless_it_has_a_bias(x):
    magnitude = x.binary("min", 100.0)
    real, imaginary = product(magnitude * x.unary("cos")), product(magnitude * x.unary("sin"))
    assert gpu_ops(real + imaginary) == ["Polar", "Conv"]
    assert "Polar" not in gpu_ops(real + (imaginary + values(5)))


def test_the_naive_path_stays_naive(x):
    naive = Graph(snake(product(x) + x))
    assert rewrite(naive, RULES)[0].nodes == naive.nodes
