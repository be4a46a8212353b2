from dataclasses import replace

import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import snake, values, weight
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.executors.vulkan.kernels.fusions import rules
from vocoder.executors.vulkan.kernels.kernel import Target
from vocoder.executors.vulkan.kernels.transfer import ending_on_host
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.patterns import rewrite
from vocoder.graph.rules import fuse
from vocoder.loading.definition import ModelSource


@pytest.fixture
def target(large_gpu):
    return Target(large_gpu, "fp16", np.arange(256).reshape(32, 8))


@pytest.fixture
def x():
    return graph_input(5, fp32=False)


def fired(output, target):
    return rewrite(ending_on_host(fuse(Graph(output))[0]), rules(target))[1]


def product(x):
    return layers.linear(x, weight(x.channels, x.channels))


def unit(x, edge="zero", second_taps=3, second_dilation=1, slope=0.1):
    y = layers.conv(x.leaky(0.1), weight(x.channels, x.channels, 3), 5, edge).leaky(slope)
    return layers.conv(y, weight(x.channels, x.channels, second_taps), second_dilation, edge) + x


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("convolution of a mean, to audio", {"input sum", "conv to host"}),
        ("convolution times noise", {"noise gate"}),
        ("residual unit", {"residual unit"}),
        ("residual unit, undilated", {"residual unit"}),
        ("residual unit with snakes", {"residual unit"}),
        ("residual unit, depthwise", {"residual unit"}),
        ("residual units, wide", {"kept residual"}),
        ("inverse STFT", {"polar FFT"}),
    ],
)
def test_the_kernel_cases_reach_their_fusions_and_the_naive_path_none(target, name, expected, case_named):
    case = case_named(name, 0)
    output = case.build(graph_input(case.channels, fp32=False))
    assert set(fired(output, target)) == expected
    assert not rewrite(ending_on_host(Graph(output)), rules(target))[1]


@pytest.mark.parametrize(
    "change", [{"edge": "reflect"}, {"second_taps": 5}, {"second_dilation": 2}, {"slope": 2.0}]
)
def test_a_unit_that_the_kernel_cannot_compute_stays_two_convolutions(x, target, change):
    assert fired(unit(x), target) == {"residual unit": 1}
    assert not fired(unit(x, **change), target)


def test_a_unit_needs_fp16_matrices_and_room(x, target):
    for precision in ("split", "bf16"):
        assert not fired(unit(x), replace(target, precision=precision))
    assert not fired(unit(x), replace(target, fragment_order=None))
    assert not fired(unit(x), replace(target, capabilities=replace(target.capabilities, max_shared=8192)))
    assert not fired(unit(graph_input(256, fp32=False)), target)


def test_a_spectral_head_is_an_fft_only_if_its_matrices_are_one(x, target):
    magnitude = x.binary("min", 100.0)
    real, imaginary = magnitude * x.unary("cos"), magnitude * x.unary("sin")
    assert fired(layers.inverse_stft(real, imaginary, values(8), 2, 4), target) == {"polar FFT": 1}
    assert not fired(layers.linear(real, weight(8, 5)) + layers.linear(imaginary, weight(8, 5)), target)


def test_a_spectral_head_is_no_fft_with_a_bias_or_a_snake(x, target):
    magnitude = x.binary("min", 100.0)
    real, imaginary = magnitude * x.unary("cos"), magnitude * x.unary("sin")
    (frames,) = layers.inverse_stft(real, imaginary, values(8), 2, 4).inputs
    cosines, sines = frames.inputs
    assert fired(cosines + sines, target) == {"polar FFT": 1}
    assert "polar FFT" not in fired(cosines + (sines + values(8)), target)
    assert "polar FFT" not in fired(layers.inverse_stft(real, snake(imaginary), values(8), 2, 4), target)


@pytest.mark.parametrize(("name", "units"), [("hifigan_v2", 36), ("snac_24khz", 9)])
def test_published_models_run_their_narrow_units_as_one_kernel(target, name, units):
    assert fired(ModelSource(name).seeded().graph.output, target)["residual unit"] == units


def assert_holds_when_cut(executor, naive, lengths, least_snr):
    for chunk in (executor.chunk_frames, executor.context.margin + 13):
        executor.chunk_frames = chunk
        requests = [executor.whole(values(naive.nodes[0].channels, frames)) for frames in lengths]
        assert not executor.run(requests)
        for request in requests:
            assert snr(ReferenceExecutor(naive).run_clip(request.features), request.out) > least_snr


@pytest.mark.parametrize("name", ["residual units, wide", "attention, in segments"])
def test_a_fusion_holds_in_chunks_and_ragged_batches(gpu, on_gpu, name, case_named):
    case = case_named(name, 0)
    naive = Graph(case.build(graph_input(case.channels)))
    with on_gpu(fuse(naive)[0], gpu) as executor:
        assert_holds_when_cut(executor, naive, (executor.context.margin + 15, 11, 9), 100)


@pytest.mark.matrices
def test_the_fp16_fusions_hold_in_chunks_and_ragged_batches(gpu, on_gpu):
    """The other tests of cutting run in fp32, where these kernels do not."""
    x = layers.conv_transposed(graph_input(5), weight(5, 11, 6), stride=3, trim=2).stored(fp32=False)
    mean = (unit(unit(x), second_taps=1) + unit(x, slope=0.3)) * 0.5
    naive = Graph(layers.conv(mean.leaky(0.1), weight(1, 11, 7)).unary("tanh"))
    with on_gpu(fuse(naive)[0], gpu, "fp16") as executor:
        assert executor.fusions == {"residual unit": 3, "input sum": 1, "conv to host": 1}
        assert_holds_when_cut(executor, naive, (301, 170, 97, 9, 8, 3, 1), 50)
