"""Behind ``sonograd.load``, ``info`` and ``save``. soundfile and PyAV are imported on first use."""
