import itertools

import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import alias_free_snake, example_inputs, values, weight
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, constant, graph_input, token_input
from vocoder.graph.ops import Reduce
from vocoder.graph.rules import fuse
from vocoder.graph.stencil import WHOLE_CLIP

ALPHA, INV_BETA = values(2, 5)


def fused_ops(output):
    """The fused graph's ops, once it has been shown to compute what the naive one does."""
    naive = Graph(output)
    fused, _ = fuse(naive)
    x = example_inputs(naive, 23)
    assert snr(ReferenceExecutor(naive).run_clip(x), CpuExecutor(fused).run_clip(x)) > 110
    return [type(node.op).__name__ for node in fused.nodes if node.inputs]


@pytest.fixture
def x():
    return graph_input(5, fp32=False)


def wave(x, alpha=ALPHA):
    return (x * alpha).unary("sin").unary("sqr")


@pytest.mark.parametrize("swaps", list(itertools.product([1, -1], repeat=3)))
def test_snake_fuses_in_any_operand_order(x, swaps):
    def join(kind, a, b, order):
        first, second = (a, b)[::order]
        return first.binary(kind, second)

    squared = join("mul", x, constant(ALPHA), swaps[0]).unary("sin").unary("sqr")
    assert fused_ops(join("add", x, join("mul", squared, constant(INV_BETA), swaps[1]), swaps[2])) == [
        "Snake"
    ]


def test_fused_snake_is_the_formula(x):
    data = values(5, 9)
    result = CpuExecutor(fuse(Graph(layers.snake(x, ALPHA, INV_BETA)))[0]).run_clip(data)
    assert snr(data.T + np.sin(ALPHA * data.T) ** 2 * INV_BETA, result) > 120


def reused_intermediate(x):
    squared = wave(x)
    return (x + squared * INV_BETA) * squared


NEAR_MISSES = {
    "another x in the add": lambda x: x.leaky(0.5) + wave(x) * INV_BETA,
    "an intermediate used elsewhere": reused_intermediate,
    "a scalar alpha": lambda x: x + wave(x, 2.0) * INV_BETA,
    "a scalar gain": lambda x: x + wave(x) * 2.0,
    "a gain that varies in time": lambda x: x + wave(x) * x.unary("tanh"),
    "a wider intermediate": lambda x: x + wave(x).stored(fp32=True) * INV_BETA,
    "a wider result than input": lambda x: (
        x + ((x * ALPHA).stored(fp32=True).unary("sin").unary("sqr") * INV_BETA)
    ).stored(fp32=True),
    "a cosine": lambda x: x + (x * ALPHA).unary("cos").unary("sqr") * INV_BETA,
    "a subtraction": lambda x: x - wave(x) * INV_BETA,
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_snake_leaves_near_misses(x, name):
    assert "Snake" not in fused_ops(NEAR_MISSES[name](x))


def test_resamplers_join_the_snake(x):
    assert fused_ops(alias_free_snake(x)) == ["AliasFreeSnake"]


def test_resamplers_with_different_filters_stay_apart(x):
    up, down = values(2, 12)
    output = layers.downsample(layers.snake(layers.upsample(x, up), ALPHA, INV_BETA), down)
    assert fused_ops(output) == ["Filter", "Snake", "Filter"]


@pytest.mark.parametrize("axis", ["channel", "time"])
@pytest.mark.parametrize("log", [False, True])
def test_softmax_fuses(x, axis, log):
    assert fused_ops(layers.softmax(x, axis, log)) == ["Softmax"]


def test_softmax_needs_both_reductions_on_one_axis(x):
    terms = (x - x.apply(Reduce("max"), channels=1)).unary("exp")
    assert "Softmax" not in fused_ops(terms / terms.apply(Reduce("sum", stencil=WHOLE_CLIP)))


def test_a_convolution_absorbs_its_neighbours(x):
    product = layers.conv(x.leaky(0.1), weight(5, 5, 3))
    assert fused_ops(((product + ALPHA) * INV_BETA).unary("gelu") + x) == ["Conv"]


def test_a_convolution_keeps_the_order_of_its_neighbours(x):
    product = layers.conv(x, weight(5, 5, 3))
    assert fused_ops(product.leaky(0.1) + ALPHA) == ["Conv", "Binary"]
    assert fused_ops((product + x).leaky(0.1)) == ["Conv", "Unary"]
    assert fused_ops(product + product) == ["Conv", "Binary"]


def test_a_mean_is_one_op(x):
    assert fused_ops((x.unary("sin") + x.unary("cos") + x) * (1 / 3)) == ["Unary", "Unary", "ScaledSum"]


def depthwise(x, dilation=3):
    return layers.depthwise_conv(x, weight(5, 1, 7), dilation) + ALPHA


def test_a_depthwise_convolution_absorbs_its_bias_and_both_snakes(x):
    output = layers.snake(depthwise(layers.snake(x, ALPHA, INV_BETA)), INV_BETA, ALPHA)
    assert fused_ops(output) == ["DepthwiseConv"]
    assert fused_ops(layers.snake(output, ALPHA, INV_BETA)) == ["DepthwiseConv", "Snake"]


def test_an_adaptive_norm_absorbs_its_filter_unless_that_is_dilated(x):
    choice = layers.lookup(token_input(1), np.ones((1, 1, 1), np.float32))
    for dilation, rest in ((1, []), (3, ["DepthwiseConv"])):
        output = layers.layer_norm(depthwise(x, dilation), *values(2, 2, 5), 1e-6, choice)
        assert sorted(fused_ops(output)) == [*rest, "LayerNorm", "Lookup"]


def test_a_group_norm_absorbs_one_silu(x):
    output = layers.group_norm(x, 1, ALPHA, INV_BETA, 1e-6).unary("silu")
    assert fused_ops(output) == ["GroupNorm"]
    assert fused_ops(output.unary("silu")) == ["GroupNorm", "Unary"]


def test_noise_is_made_where_it_is_added(x):
    noise = layers.noise(token_input(2), 1, 0)
    assert fused_ops(x + noise * x) == ["Noise"]
    assert fused_ops(x + x * noise + noise) == ["Noise", "Binary", "Binary", "Binary"]


def test_attention_over_the_clip_is_one_op_and_segments_keep_their_softmax(x):
    whole = layers.attention(x, x, x)
    assert fused_ops(whole) == ["Attention"] and fuse(Graph(whole))[1]["softmax"] == 1
    assert fused_ops(layers.attention(x, x, x, segment=4)) == ["Scores", "Softmax", "WeightedSum"]


def test_every_bigvgan_activation_fuses(define):
    _, fired = fuse(define("bigvgan").graph)
    assert fired["alias-free snake"] == 4 * 3 * 6 + 1
