"""C headers that the generated kernels include."""
