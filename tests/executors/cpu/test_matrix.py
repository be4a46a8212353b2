"""Panels are tested on every CPU, though only some choose them."""

from contextlib import closing
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.executors.cpu import matrix
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.cpu.threads import blas
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse


def assert_fast_equals_naive(output, frames, unpacked_products, threads=1):
    naive = Graph(output)
    x = values(naive.nodes[0].channels, frames)
    with closing(ReferenceExecutor(naive)) as reference:
        expected = reference.run_clip(x)
    with (
        mock.patch.multiple(blas(), unpacked_products=unpacked_products, threads=threads),
        closing(CpuExecutor(fuse(naive)[0])) as fast,
    ):
        assert snr(expected, fast.run_clip(x)) > 110


@given(
    planes=st.sampled_from([(), (3,)]),
    phases=st.integers(1, 3),
    rows=st.integers(1, 40),
    channels=st.sampled_from([matrix.ALL, slice(0, 32), slice(32, 96)]),
)
def test_both_layouts_give_the_product(planes, phases, rows, channels):
    random, shape = np.random.default_rng(0), (*planes, 19, phases, 96)
    weights, x = (
        random.standard_normal(shape, np.float32),
        random.standard_normal((*planes, rows, 19), np.float32),
    )
    expected = np.einsum("...ri,...ipc->...rpc", x, weights[..., channels]).reshape(*planes, rows, -1)
    for layout in (matrix.Matrix(*shape), matrix.Panels(*shape, rows=12)):
        for part in (slice(0, 8), slice(8, 32)):
            layout.fill(part, weights[..., part, :, :])
        out = np.full((*planes, rows, 300), np.nan, np.float32)[..., : expected.shape[-1]]
        layout.multiply(x, out, channels)
        assert np.allclose(out, expected, atol=1e-4)


@given(
    inputs=st.sampled_from([1, 8, 32]),
    outputs=st.sampled_from([1, 5, 8, 16, 32]),
    taps=st.sampled_from([3, 7, 11]),
    dilation=st.integers(1, 5),
    frames=st.integers(1, 3000),
)
def test_a_narrow_layer_in_runs_equals_the_plain_one(inputs, outputs, taps, dilation, frames):
    conv = layers.conv(graph_input(inputs), weight(outputs, inputs, taps), dilation)
    assert_fast_equals_naive(conv + values(1, outputs), frames, 100**3)


@pytest.mark.parametrize("unpacked_products", [0, 100**3])
@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(("stride", "frames"), [(2, 1), (4, 23), (5, 70)])
def test_threads_share_an_upsampler_by_its_channels(monkeypatch, unpacked_products, tiled, stride, frames):
    parts = set()
    for layout in (matrix.Matrix, matrix.Panels):

        def multiply(self, x, out, channels, real=layout.multiply):
            parts.add(channels.start)
            real(self, x, out, channels)

        monkeypatch.setattr(layout, "multiply", multiply)
    monkeypatch.setattr("vocoder.executors.cpu.schedule.HANDOVER", 1000)
    x = graph_input(301).unary("sin") if tiled else graph_input(301)
    y = layers.conv_transposed(x, weight(301, 224, 2 * stride), stride, trim=stride // 2) + values(1, 224)
    assert_fast_equals_naive(y.leaky(0.1) + y.unary("cos"), frames, unpacked_products, threads=3)
    assert parts - {None, 0}
