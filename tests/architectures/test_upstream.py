"""Every family against waveforms from its authors' code; see tools/fixtures/waveforms.py."""

from contextlib import closing

import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph.ops import Scores
from vocoder.graph.rules import fuse


def assert_matches(opened, pairs, limit):
    with opened as executor:
        for features, expected in pairs:
            audio = executor.run_clip(features).T.ravel()
            assert audio.shape == expected.shape
            assert snr(expected, audio) >= limit


def test_cpu(define, upstream, any_case):
    definition = define(any_case)
    pairs = upstream(definition)
    assert pairs[-1][1].std() > 0.02  # a wrong decoder would pass on silence
    assert_matches(closing(CpuExecutor(fuse(definition.graph)[0])), pairs, 70)


def test_cpu_naive(define, upstream, small_model):
    definition = define(small_model)
    assert_matches(closing(ReferenceExecutor(definition.graph)), upstream(definition), 70)


@pytest.mark.parametrize("fused", [True, False])
def test_vulkan_fp32(define, upstream, small_model, gpu, fused, on_gpu):
    definition = define(small_model)
    graph = fuse(definition.graph)[0] if fused else definition.graph
    assert_matches(on_gpu(graph, gpu, "fp32"), upstream(definition), 70)


@pytest.mark.slow
def test_vulkan_fp16(define, upstream, small_model, gpu, on_gpu):
    definition = define(small_model)
    assert_matches(on_gpu(fuse(definition.graph)[0], gpu, "fp16"), upstream(definition)[-1:], 40)


@pytest.mark.matrices
@pytest.mark.parametrize("name", ["bigvgan, odd", "vocos, same"])
def test_vulkan_split(define, upstream, gpu, name, on_gpu):
    definition = define(name)
    assert_matches(on_gpu(fuse(definition.graph)[0], gpu, "split"), upstream(definition), 70)


@pytest.mark.parametrize("name", ["bigvgan", "hifigan, block 2", "vocos, same"])
@pytest.mark.parametrize(("precision", "limit"), [("fp32", 70), ("fp16", 40)])
def test_vulkan_at_the_minimum_limits(define, upstream, minimal_gpu, name, precision, limit, on_gpu):
    definition = define(name)
    assert_matches(
        on_gpu(fuse(definition.graph)[0], minimal_gpu, precision), upstream(definition)[-1:], limit
    )


@pytest.mark.parametrize(
    "name", ["vocos-mel-24khz", "vocos-encodec-24khz", "wavtokenizer-large-speech-75token"]
)
def test_seeded_phases_reach_150_radians(define, name):
    assert abs(traced(define(name), lambda node: node.name == "head.phase")).max() > 150


@pytest.mark.parametrize("name", ["snac", "wavtokenizer"])
def test_seeded_attention_is_neither_uniform_nor_one_hot(define, name):
    shares = np.exp(traced(define(name), lambda node: isinstance(node.op, Scores))[:, :8])
    assert 2.5 / 8 < (shares.max(axis=1) / shares.sum(axis=1)).mean() < 0.8


def traced(definition, wanted):
    """The values of the first such node."""
    with closing(ReferenceExecutor(definition.graph)) as executor:
        piece = executor.whole(definition.architecture.takes.example_features(48))
        return next(rows.copy() for node, rows in executor.trace(piece) if wanted(node))


@pytest.mark.parametrize(
    ("name", "frames", "samples"), [("dac_16khz", 6, 320 * 6 - 8), ("dac, odd", 1, 11), ("snac", 8, 48)]
)
def test_odd_strides_give_upstreams_lengths(define, upstream, name, frames, samples):
    definition = define(name)
    assert definition.graph.output.rows(frames) == len(upstream(definition)[0][1]) == samples
