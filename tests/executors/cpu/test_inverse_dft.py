import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import weight
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.cpu.numpy_ops import InverseDft
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse


def becomes_an_fft(output):
    naive = Graph(output)
    fused = CpuExecutor(fuse(naive)[0])
    x = np.random.default_rng(1).standard_normal((naive.nodes[0].channels, 70), np.float32)
    assert snr(ReferenceExecutor(naive).run_clip(x), fused.run_clip(x)) > 110
    return any(isinstance(node.op, InverseDft) for node in fused.graph.nodes)


@pytest.mark.parametrize("size", [16, 75, 1024, 2400])
def test_an_inverse_stft_of_any_size_uses_the_fft(size):
    x, window = graph_input(size // 2 + 1), np.hanning(size + 1)[:-1].astype(np.float32)
    assert becomes_an_fft(layers.inverse_stft(x.unary("cos"), x.unary("sin"), window, size // 4, size // 2))


def test_other_matrices_of_the_same_shape_stay():
    x, matrix = graph_input(9), weight(16, 9, 1)[:, :, 0]
    assert not becomes_an_fft(layers.linear(x.unary("cos"), matrix) + layers.linear(x.unary("sin"), matrix))
