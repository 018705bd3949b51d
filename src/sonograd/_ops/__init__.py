"""The operations that have a faster route than plain PyTorch, one in each folder.

A folder's ``__init__`` holds the settings and the reference, under ``@fused``. Its ``cpu`` and ``cuda`` hold the
kernels, and are imported on first use.
"""
