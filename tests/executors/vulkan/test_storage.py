"""The 16-bit conversions, native and by hand, against ml_dtypes."""

from contextlib import closing

import ml_dtypes
import numpy as np
import pytest

from vocoder.common.arrays import from_bfloat16, to_bfloat16
from vocoder.graph.node import Graph, graph_input

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}
PATTERNS = np.arange(1 << 16, dtype=np.uint16)


def around_midpoints(dtype):
    """Each midpoint of two neighbours, the overflow threshold too, and the next float either way."""
    with np.errstate(invalid="ignore"):
        sizes = PATTERNS[:0x8000].view(dtype).astype(np.float64)
    sizes = sizes[np.isfinite(sizes)]
    sizes = np.append(sizes, 2 * sizes[-1] - sizes[-2])
    middle = ((sizes[1:] + sizes[:-1]) / 2).astype(np.float32)
    near = np.concatenate([np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)])
    return np.concatenate([near, -near])


@pytest.fixture(params=["gpu", "minimal_gpu"])
def either_gpu(request, vulkan_device):
    return request.getfixturevalue(request.param)


def assert_converts(gpu, precision, values):
    from vocoder.executors.vulkan.executor import VulkanExecutor
    from vocoder.executors.vulkan.inspection import trace

    features = np.resize(values, (256, -(-len(values) // 256)))
    with (
        np.errstate(all="ignore"),
        closing(VulkanExecutor(Graph(graph_input(256, fp32=False)), gpu, precision)) as executor,
    ):
        expected = features.T.astype(TYPES[precision]).astype(np.float32)
        piece = executor.whole(features)
        [(_, stored)] = trace(executor, piece)
        subnormal = abs(expected) < ml_dtypes.finfo(TYPES[precision]).tiny
    for result in (stored, piece.out):  # narrowed by the shader, then widened by it too
        same = (result.view(np.uint32) == expected.view(np.uint32)) | (np.isnan(result) & np.isnan(expected))
        assert (same | (subnormal & (result == 0))).all()  # a driver may flush subnormals


@pytest.mark.parametrize("precision", TYPES)
def test_all_patterns_widen(either_gpu, precision):
    with np.errstate(invalid="ignore"):
        assert_converts(either_gpu, precision, PATTERNS.view(TYPES[precision]).astype(np.float32))


@pytest.mark.parametrize("precision", TYPES)
def test_midpoints_narrow_to_even(either_gpu, precision):
    assert_converts(either_gpu, precision, around_midpoints(TYPES[precision]))


def test_the_host_rounds_weights_the_same_way():
    values = around_midpoints(ml_dtypes.bfloat16)
    with np.errstate(over="ignore"):
        expected = values.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert np.array_equal(from_bfloat16(to_bfloat16(values)), expected)
