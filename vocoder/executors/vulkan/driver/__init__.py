"""A thin layer over Vulkan that knows no ops. Importing `binding` needs a Vulkan loader."""
