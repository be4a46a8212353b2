import math

import numpy as np
from vocoder.executors.cpu.pointwise import activate

from vocoder.graph.ops import Unary


def test_gelu_is_as_exact_as_fp32_allows():
    x = np.concatenate([np.linspace(-12, 12, 100_001), [-1e30, -1e4, 1e4, 1e30]]).astype(np.float32)
    expected = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    with np.errstate(over="ignore", under="ignore"):
        activate(Unary("gelu"), x, x)
    assert np.allclose(x, expected, rtol=2e-7, atol=2e-7)
