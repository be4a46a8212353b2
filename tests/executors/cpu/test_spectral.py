from hypothesis import given
from hypothesis import strategies as st

from vocoder.arrays import snr
from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.cpu.spectral import best_tile
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input


@given(st.sampled_from([5, 7, 11]), st.integers(1, 9), st.integers(1, 3000))
def test_it_equals_direct_convolution(taps, dilation, frames):
    graph = Graph(layers.conv(graph_input(101), weight(97, 101, taps), dilation))
    assert best_tile(graph.output.op)
    x = values(101, frames)
    assert snr(CpuExecutor(graph).run_clip(x), CpuExecutor(graph, spectral_convs=True).run_clip(x)) > 115
