"""The kernels, in Numba. They are imported only to be compiled, when the cache lacks their machine code."""
