import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.executors.cpu import toom_cook
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse
from vocoder.loading.definition import ModelSource
from vocoder.mel.extract import speech_like_mel


def assert_tiles_equal_direct(conv, frames):
    assert toom_cook.best_tile(conv, conv.op)
    naive = Graph((conv + values(1, conv.channels)).leaky(0.1))
    x = values(naive.nodes[0].channels, 2 * frames)
    tiled = CpuExecutor(fuse(naive)[0])
    assert snr(ReferenceExecutor(naive).run_clip(x), tiled.run_clip(x)) > 115


def hidden(channels):
    """The input's own convolution and the first upsampler are never tiled."""
    return graph_input(channels, rate=2).unary("sin")


@given(st.sampled_from([3, 5, 7, 11]), st.integers(1, 9), st.integers(1, 1500))
def test_it_equals_direct_convolution(taps, dilation, frames):
    assert_tiles_equal_direct(layers.conv(hidden(101), weight(137, 101, taps), dilation), frames)


@given(st.integers(2, 5), st.integers(1, 350))
def test_it_equals_direct_transposed_convolution(stride, frames):
    conv = layers.conv_transposed(hidden(301), weight(301, 97, 2 * stride), stride, trim=stride // 2)
    assert_tiles_equal_direct(conv, frames)


@pytest.mark.parametrize("size", toom_cook.TILE_SIZES)
def test_every_tile_size_is_exact(size):
    for taps in range(2, size):
        forward, of_weights, inverse = toom_cook.transforms(size, taps)
        x, w = values(size, 1)[:, 0], values(taps, 1)[:, 0]
        assert np.allclose(inverse @ ((forward @ x) * (of_weights @ w)), np.correlate(x, w), atol=1e-4)


def test_chunks_of_a_trained_model_equal_the_whole(data):
    """Each chunk has tiles of its own, and trained weights amplify their rounding."""
    definition = ModelSource(data / "hifigan-lj-v2").define()
    executor = CpuExecutor(fuse(definition.graph)[0])
    mel = speech_like_mel(definition.architecture.recipe, 120)
    whole = executor.run_clip(mel)
    executor.chunk_frames = executor.context.margin + 33
    assert snr(whole, executor.run_clip(mel)) >= 90
