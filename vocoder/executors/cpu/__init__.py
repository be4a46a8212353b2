"""The fused path on the CPU: compiled kernels that run on every core without the GIL."""
