import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input


@given(
    inputs=st.sampled_from([1, 8, 67]),
    outputs=st.sampled_from([1, 8, 67]),
    taps=st.sampled_from([1, 3, 11]),
    dilation=st.integers(1, 5),
    frames=st.integers(1, 3000),
)
def test_narrow_and_wide_layers_equal_a_sum_over_taps(inputs, outputs, taps, dilation, frames):
    kernel, x = weight(outputs, inputs, taps), values(inputs, frames)
    padded = np.pad(x.astype(np.float64), ((0, 0), (taps // 2 * dilation,) * 2))
    expected = sum(kernel[:, :, tap] @ padded[:, tap * dilation :][:, :frames] for tap in range(taps))
    executor = ReferenceExecutor(Graph(layers.conv(graph_input(inputs), kernel, dilation)))
    assert np.allclose(executor.run_clip(x), expected.T, atol=1e-4)
