"""Each kernel against the reference, at shapes that leave every kind of tail. They also run on other CPUs."""

import math
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import sliding_attention, values, weight
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse

CHANNELS, THREADS = st.sampled_from([1, 2, 3, 8, 16, 24, 67, 130]), st.sampled_from([1, 3])
EXACT = {
    "gelu": (-12, 12, np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2)),
    "silu": (-30, 30, lambda x: x / (1 + np.exp(-x))),
    "elu": (-30, 30, lambda x: np.where(x < 0, np.expm1(x), x)),
    "tanh": (-10, 10, np.tanh),
    "clamp": (-2, 2, lambda x: x.clip(-1, 1)),
    "sin": (-1000, 1000, np.sin),
    "cos": (-1000, 1000, np.cos),
    "exp": (-80, 88, np.exp),
    "log": (1e-30, 50, np.log),
    "sqr": (-9, 9, np.square),
}


def run(output, x, threads=1):
    with closing(CpuExecutor(fuse(Graph(output))[0], threads)) as executor:
        return executor.run_clip(np.asarray(x, np.float32))


def assert_equals_reference(output, frames, threads):
    naive = Graph(output)
    x = values(naive.nodes[0].channels, naive.nodes[0].rows(frames))
    assert snr(ReferenceExecutor(naive).run_clip(x), run(output, x, threads)) > 110


@pytest.mark.parametrize("kind", EXACT)
def test_a_function_is_as_exact_as_fp32_allows(kind):
    low, high, function = EXACT[kind]
    x = np.linspace(low, high, 20_000, dtype=np.float32).reshape(20, -1)
    assert np.allclose(run(graph_input(20).unary(kind), x).T, function(x.astype(float)), rtol=4e-7, atol=3e-7)


def test_tanh_keeps_the_digits_of_a_quiet_signal():
    x = np.geomspace(1e-9, 1, 999, dtype=np.float32)[None]
    assert np.allclose(run(graph_input(1).unary("tanh"), x).T, np.tanh(x.astype(float)), rtol=1e-6, atol=0)


@pytest.mark.parametrize("kind", EXACT)
def test_extreme_values_come_out_as_the_reference_has_them(kind):
    output = graph_input(1).unary(kind)
    x = np.array([[np.nan, np.inf, -np.inf, 0, -1, *([] if kind in ("sin", "cos") else [1e30, -1e30, 99])]])
    expected = ReferenceExecutor(Graph(output)).run_clip(x.astype(np.float32))
    assert np.allclose(run(output, x), expected, atol=1e-6, equal_nan=True)


@given(CHANNELS, CHANNELS, st.sampled_from([1, 3, 7, 11]), st.integers(1, 5), st.integers(1, 1500), THREADS)
def test_a_convolution(inputs, outputs, taps, dilation, frames, threads):
    conv = layers.conv(graph_input(inputs).unary("sin").leaky(0.1), weight(outputs, inputs, taps), dilation)
    assert_equals_reference(conv + values(1, outputs), frames, threads)


@given(CHANNELS, st.integers(2, 5), st.integers(1, 35), st.sampled_from([1, 3, 16]))
def test_an_upsampler_that_threads_share_by_its_columns(outputs, stride, frames, threads):
    x = graph_input(301, rate=2).unary("sin")
    y = layers.conv_transposed(x, weight(301, outputs, 2 * stride), stride, trim=stride // 2)
    assert_equals_reference((y + values(1, outputs)).leaky(0.1), frames, threads)


@given(CHANNELS, st.sampled_from(["zero", "repeat", "reflect"]), st.integers(20, 5000), THREADS)
def test_residual_units_that_a_thread_computes_together(channels, edge, frames, threads):
    x = graph_input(channels)
    for dilation in (1, 3, 5):
        inner = layers.conv(x.leaky(0.1), weight(channels, channels, 7), dilation, edge)
        x = x + layers.conv(inner.leaky(0.1), weight(channels, channels, 3))
    assert_equals_reference(x, frames, threads)


@pytest.mark.parametrize("frames", [9, 150])
def test_every_family(define, small_model, frames):
    definition = define(small_model)
    takes = definition.architecture.takes
    features = takes.example_features(takes.usable_frames(frames))
    limit = 70 if small_model == "wavtokenizer" else 90  # its attention amplifies any rounding
    with closing(CpuExecutor(fuse(definition.graph)[0], 3)) as executor:
        assert (
            snr(ReferenceExecutor(definition.graph).run_clip(features), executor.run_clip(features)) >= limit
        )


def test_a_clip_is_not_spoilt_by_the_overflow_of_the_one_before(define, small_mel_model):
    definition = define(small_mel_model)
    executor, takes = CpuExecutor(fuse(definition.graph)[0]), definition.architecture.takes
    expected = executor.run_clip(takes.example_features(31))
    spoilt = executor.whole({name: x * np.nan for name, x in takes.example_features(50).items()})
    assert executor.run([spoilt])
    assert np.array_equal(executor.run_clip(takes.example_features(31)), expected)


@given(st.sampled_from([(32, 1), (64, 3), (96, 2)]), st.integers(1, 80), st.integers(1, 300), THREADS)
def test_sliding_attention(heads, keys, frames, threads):
    size, count = heads
    assert_equals_reference(sliding_attention(graph_input(size * count), keys, size), frames, threads)
