"""The memory budget, and the buffers that keep to it, on disk if need be."""
