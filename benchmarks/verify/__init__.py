"""Verify the kernels on a device, with only PyTorch, NumPy, Numba and pytest. Run ``python -m benchmarks.verify``."""
