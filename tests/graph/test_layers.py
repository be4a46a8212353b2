"""The layers that codecs bring, against their formulas in float64, naive and fused."""

import numpy as np
import pytest
from scipy import special, stats

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import values
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input, token_input
from vocoder.graph.rules import fuse


def assert_computes(output, features, expected, limit=110):
    for executor in (ReferenceExecutor(Graph(output)), CpuExecutor(fuse(Graph(output))[0])):
        assert (
            snr(
                expected,
                executor.run_clip(features if isinstance(features, dict) else np.array(features)),
            )
            > limit
        )


@pytest.mark.parametrize("summed", [True, False])
def test_lookup_takes_rows_and_zeros_for_an_absent_codebook(summed):
    table = values(2, 5, 3)
    rows = np.array([[table[0, 4], table[1, 0]], [table[0, 2], np.zeros(3)]])
    expected = rows.sum(axis=1) if summed else rows.reshape(2, 6)
    assert_computes(layers.lookup(token_input(2), table, summed), [[4, 2], [0, -1]], expected)


def test_noise_is_normal_and_independent_even_for_neighbouring_keys():
    def drawn(seed, stream):
        keys = np.stack([np.full(400, seed), np.arange(400)])
        return ReferenceExecutor(Graph(layers.noise(token_input(2), 250, stream))).run_clip(keys)[:, 0]

    first = drawn(0, 0)
    assert stats.kstest(first, "norm").pvalue > 0.01
    others = [drawn(1, 0), drawn(0, 1), np.roll(first, 1), np.roll(first, 250)]
    assert np.abs(np.corrcoef(first, others)[0, 1:]).max() < 0.015


def test_noise_leaves_a_narrow_tensor_narrow():
    x = graph_input(2)
    narrow, noise = x.unary("sin").stored(fp32=False), layers.noise(token_input(2), 1, 0)
    assert noise.fp32 and not (noise * narrow).fp32 and not (narrow * noise).fp32


def test_layer_norm_takes_the_chosen_gain_and_bias():
    x, (gain, bias), features = graph_input(6), values(2, 3, 6), values(6, 9)
    choice = layers.lookup(token_input(1), np.arange(3, dtype=np.float32).reshape(1, 3, 1))
    expected = stats.zscore(features.T.astype(np.float64), axis=1) * gain[2] + bias[2]
    assert_computes(
        layers.layer_norm(x, gain, bias, 0.0, choice),
        {"frames": features, "tokens": np.full((1, 9), 2)},
        expected,
    )


def test_group_norm_is_accurate_on_a_long_clip_with_a_large_mean():
    (gain, bias), features = values(2, 6), values(6, 45_000) + 100
    normal = stats.zscore(features.reshape(2, -1).astype(np.float64), axis=1).reshape(6, -1).T * gain + bias
    output = layers.group_norm(graph_input(6), 2, gain, bias, 0.0).unary("silu")
    assert_computes(output, features, normal * special.expit(normal), limit=100)


@pytest.mark.parametrize(("heads", "segment"), [(1, None), (3, None), (3, 8)])
def test_attention_is_the_formula(heads, segment):
    x, features, size = graph_input(48), values(48, 403), 48 // heads
    rotary = segment and values(size // 2)
    data = features.T.astype(np.float64).reshape(-1, heads, size)
    q, k, v, rows = data, np.sin(data), np.cos(data), np.arange(len(data))
    if segment:
        turn = np.exp(1j * (rows % segment)[:, None, None] * rotary)
        q, k = ((part[..., : size // 2] + 1j * part[..., size // 2 :]) * turn for part in (q, k))
    scores = np.einsum("qhc,khc->hqk", q, k.conj()).real / np.sqrt(size)
    blocks = rows // (segment or len(rows))
    weights = special.softmax(np.where(blocks[:, None] == blocks, scores, -np.inf), axis=2)
    output = layers.attention(x, x.unary("sin"), x.unary("cos"), heads, segment, rotary)
    assert_computes(output, features, np.einsum("hqk,khc->qhc", weights, v).reshape(-1, 48))
