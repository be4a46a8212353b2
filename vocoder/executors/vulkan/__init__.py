"""The Vulkan executor: the whole graph on the GPU, one upload and one download per chunk."""
