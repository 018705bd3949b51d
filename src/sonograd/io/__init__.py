"""Behind ``sonograd.load`` and ``sonograd.save``. soundfile is imported on first use, so the rest works without it."""
