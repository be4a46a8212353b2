"""Attention segments and noise depend on a row's place in its clip, which cutting must not change."""

from contextlib import closing

import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import sliding_attention, values, weight
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.context import Piece
from vocoder.graph.node import Graph, token_input
from vocoder.graph.rules import fuse


@pytest.fixture(scope="module")
def naive():
    x = layers.depthwise_conv(layers.lookup(token_input(1), values(1, 50, 32)), weight(32, 1, 7)) + values(32)
    x = x + layers.attention(x, x.unary("sin"), x, heads=2, segment=8, rotary=values(8))
    x = x + sliding_attention(x, keys=7, head=32)
    x = layers.conv_transposed(x, weight(32, 5, 6), stride=3, trim=2, extend=1)
    x = x + x.unary("sin") * layers.noise(token_input(2, "keys"), rate=3, stream=1)
    return Graph(layers.depthwise_conv(x, weight(5, 1, 7), dilation=3) + values(5))


@pytest.fixture(scope="module", params=["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def executor(request, naive):
    if request.param == "cpu":
        made = CpuExecutor(fuse(naive)[0])
    else:
        from vocoder.executors.vulkan.executor import VulkanExecutor

        made = VulkanExecutor(fuse(naive)[0], request.getfixturevalue("gpu"), "fp32")
    made.chunk_frames = made.context.margin + 13
    with closing(made):
        yield made


def clip(frames):
    random = np.random.default_rng(frames)
    return {
        "tokens": random.integers(50, size=(1, frames)),
        "keys": random.integers(1 << 24, size=(2, frames)),
    }


def test_a_batch_of_attended_clips_equals_each_decoded_whole(naive, executor):
    requests = [executor.whole(clip(frames)) for frames in (101, 64, 17, 9, 8, 7, 1)]
    assert not executor.run(requests)
    for request in requests:
        assert snr(ReferenceExecutor(naive).run_clip(request.features), request.out) > 100


def test_rows_are_final_once_the_look_ahead_has_arrived(naive, executor):
    """As in a stream, which also drops the frames before the origin."""
    features, context, done = clip(70), executor.context, 0
    expected = ReferenceExecutor(naive).run_clip(features)
    for frames in range(20, 70, 3):
        origin = context.origin(done // 3, frames)
        out = np.empty((3 * frames - context.lookahead - done, 5), np.float32)
        executor.run([Piece(naive.part(features, origin, frames), frames - origin, done - 3 * origin, out)])
        assert snr(expected[done : done + len(out)], out) > 100
        done += len(out)
