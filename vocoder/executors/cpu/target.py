"""The processor that the kernels are compiled for, and the vector shapes that suit it."""

import os

from llvmlite import binding

_features = binding.get_host_cpu_features()
if os.environ.get("VOCODER_NO_AVX512"):
    _features.update({name: False for name in _features if name.startswith(("avx512", "avx10"))})

NAME, FEATURES = binding.get_host_cpu_name(), _features.flatten()
IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))

# LANES floats fill a vector register. A product keeps SUMS vectors in registers, up to PANEL floats wide.
if _features.get("avx512f"):
    INSTRUCTIONS, LANES, SUMS, PANEL = "AVX-512", 16, 24, 64
elif _features.get("avx"):
    INSTRUCTIONS, LANES, SUMS, PANEL = "AVX2" if _features.get("avx2") else "AVX", 8, 12, 16
elif IS_ARM:
    INSTRUCTIONS, LANES, SUMS, PANEL = "NEON", 4, 24, 16
else:
    INSTRUCTIONS, LANES, SUMS, PANEL = "SSE", 4, 12, 8


def pitch_of(channels: int) -> int:
    """The floats from one row of a tensor to the next. Rows are whole vectors, so no kernel has a tail."""
    return -(-channels // LANES) * LANES
