"""Every family against waveforms from its authors' code; see tools/fixtures/waveforms.py."""

from contextlib import closing

import pytest

from vocoder.arrays import snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.graph.rules import fuse
from vocoder.mel.speech import speech_like_mel


def assert_matches(executor, pairs, limit):
    with closing(executor):
        for mel, expected in pairs:
            audio = executor.run_clip(mel)[:, 0]
            assert audio.shape == expected.shape
            assert snr(expected, audio) >= limit


def on_gpu(graph, gpu, precision):
    from vocoder.executors.vulkan.executor import VulkanExecutor

    return VulkanExecutor(graph, gpu, precision)


def test_numpy(define, upstream, any_case):
    definition = define(any_case)
    pairs = upstream(definition)
    assert pairs[-1][1].std() > 0.02  # a wrong decoder would pass on silence
    assert_matches(CpuExecutor(fuse(definition.graph)[0], spectral_convs=True), pairs, 70)


def test_numpy_naive(define, upstream, small_case):
    definition = define(small_case)
    assert_matches(CpuExecutor(definition.graph), upstream(definition), 70)


@pytest.mark.parametrize("fused", [True, False])
def test_vulkan_fp32(define, upstream, small_case, gpu, fused):
    definition = define(small_case)
    graph = fuse(definition.graph)[0] if fused else definition.graph
    assert_matches(on_gpu(graph, gpu, "fp32"), upstream(definition), 70)


def test_vulkan_fp16(define, upstream, small_case, gpu):
    definition = define(small_case)
    assert_matches(on_gpu(fuse(definition.graph)[0], gpu, "fp16"), upstream(definition)[-1:], 40)


@pytest.mark.matrices
@pytest.mark.parametrize("name", ["bigvgan, odd", "vocos, same"])
def test_vulkan_split(define, upstream, gpu, name):
    definition = define(name)
    assert_matches(on_gpu(fuse(definition.graph)[0], gpu, "split"), upstream(definition), 70)


@pytest.mark.parametrize("name", ["bigvgan", "hifigan, block 2", "vocos, same"])
@pytest.mark.parametrize(("precision", "limit"), [("fp32", 70), ("fp16", 40)])
def test_vulkan_at_the_minimum_limits(define, upstream, minimal_gpu, name, precision, limit):
    definition = define(name)
    assert_matches(
        on_gpu(fuse(definition.graph)[0], minimal_gpu, precision), upstream(definition)[-1:], limit
    )


def test_seeded_vocos_phases_reach_150_radians(define):
    definition = define("vocos-mel-24khz")
    executor = CpuExecutor(definition.graph)
    mel = speech_like_mel(definition.architecture.recipe, 48)
    peaks = [
        abs(rows).max() for node, rows in executor.trace(executor.whole(mel)) if node.name == "head.phase"
    ]
    assert peaks[1] > 150
