"""Faster routes to what the plain-PyTorch references compute.

Each operation has a folder. Its ``__init__`` asks ``dispatch`` which route to take, ``reference`` is the
specification, and ``cpu`` and ``cuda`` are imported on first use. The folders ``cpu`` and ``cuda`` here hold what the
kernels of a device share.
"""
