"""Executors run a graph on pieces of clips: `cpu` with NumPy, `vulkan` on a GPU."""
