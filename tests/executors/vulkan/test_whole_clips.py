"""Graphs with attention and group norm, whose clips cannot be cut into chunks."""

from contextlib import closing
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.errors import OutOfDeviceMemory, VocoderError
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.vulkan.kernels import attention
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse


@pytest.fixture(scope="module")
def graph():
    x = layers.conv(graph_input(16, fp32=False), weight(16, 16, 7))
    y = layers.group_norm(x, 2, *values(2, 16), 1e-6).unary("silu")
    return fuse(Graph(layers.attention(x, y, y)))[0]


def assert_right(executor, graph, *lengths, limit=100):
    requests = [executor.whole(values(16, frames)) for frames in lengths]
    assert not executor.run(requests)
    for request in requests:
        assert snr(CpuExecutor(graph).run_clip(request.features), request.out) > limit


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 100), ("fp16", 50)])
def test_a_batch_keeps_its_clips_apart_and_compiles_nothing(gpu, graph, precision, limit, on_gpu):
    with on_gpu(graph, gpu, precision) as executor:
        compiled = len(gpu.pipelines)
        assert_right(executor, graph, 600, 257, 200, 190, 65, 64, 63, *range(1, 20), limit=limit)
        assert len(gpu.pipelines) == compiled


def test_the_limit_follows_the_device(open_gpu, graph, on_gpu):
    with (
        closing(open_gpu(lambda device: replace(device, max_allocation=1 << 20, cores=2))) as gpu,
        on_gpu(graph, gpu) as executor,
    ):
        limit = executor.chunk_frames
        assert limit >= 128
        assert_right(executor, graph, limit)
        assert executor.workspace_for([]).arena.size <= 1 << 20
        with pytest.raises(VocoderError, match=f"holds {limit} frames at most, not {limit + 1}"):
            executor.run_clip(values(16, limit + 1))


def test_a_slow_gpu_gets_short_dispatches(gpu, graph, monkeypatch, on_gpu):
    from vocoder.executors.vulkan.chunks import Shape

    monkeypatch.setattr("vocoder.executors.vulkan.pace.FLOPS_PER_CORE", 1e5 / gpu.capabilities.cores)
    with on_gpu(graph, gpu) as executor:
        assert_right(executor, graph, 300, 90, 70)
        passes = executor.program.passes([graph.nodes[1]], Shape(384, 384, 1), executor.program.layout(384))
        assert len(passes[0]) > 10 and all(dispatch.flops <= 1e5 for _, dispatch in passes[0])


def test_a_lack_of_memory_is_not_blamed_on_the_clip(gpu, graph, monkeypatch, on_gpu):
    def refuse(*arguments):
        raise OutOfDeviceMemory("no room")

    with on_gpu(graph, gpu) as executor:
        monkeypatch.setattr("vocoder.executors.vulkan.executor.Workspace", refuse)
        with pytest.raises(OutOfDeviceMemory):
            executor.run_clip(values(16, 300))


@pytest.mark.parametrize("precision", ["fp16", pytest.param("split", marks=pytest.mark.matrices)])
def test_shares_too_small_for_fp16_still_count(gpu, precision, on_gpu):
    """The first key takes nearly all, and each of the others 2e-8, which fp16 would round to zero."""
    x, features = graph_input(16, fp32=False), np.zeros((16, 100), np.float32)
    features[0], features[1, 0], features[2, 1:] = 1, 71, 1000
    k = layers.linear(x, np.eye(16, k=1, dtype=np.float32) * (np.arange(16) == 1))
    graph = fuse(Graph(layers.attention(x, k, x)))[0]
    with on_gpu(graph, gpu, precision) as executor:
        assert executor.run_clip(features)[:, 2] == pytest.approx(99 * 1000 * np.exp(-71 / 4), rel=2e-3)


def test_scores_may_exceed_fp16(gpu, on_gpu):
    x, features = graph_input(16, fp32=False), (300 * values(16, 50)).astype(np.float16).astype(np.float32)
    graph = fuse(Graph(layers.attention(x, x, x)))[0]
    with on_gpu(graph, gpu, "fp16") as executor:
        assert snr(CpuExecutor(graph).run_clip(features), executor.run_clip(features)) > 60


def test_ten_minutes_of_wide_attention_fit_a_large_gpu(vulkan_device, large_gpu, monkeypatch):
    """Only planned and recorded, against a stand-in for the device."""
    from vocoder.executors.vulkan.chunks import Shape
    from vocoder.executors.vulkan.executor import VulkanExecutor
    from vocoder.executors.vulkan.program import Bindings

    monkeypatch.setattr("vocoder.executors.vulkan.program.upload_weights", MagicMock())
    gpu, x = MagicMock(capabilities=replace(large_gpu, max_allocation=1 << 32)), graph_input(768)
    graph = fuse(Graph(layers.attention(x, x.unary("sin"), x.unary("cos"))))[0]
    executor, commands = VulkanExecutor(graph, gpu, "fp32"), MagicMock()
    program, frames = executor.program, executor.chunk_frames
    assert frames > 2 * 45_000
    for one_pass in program.passes(
        [graph.output], Shape(frames, frames, 1), layout := program.layout(frames)
    ):
        for node, dispatch in one_pass:
            assert dispatch.flops <= program.submission_flops
            program.record(commands, node, dispatch, 1, Bindings(layout, None, None))
    assert commands.dispatch.call_count == 2 + 3 * -(-frames // attention.MAX_QUERIES)
