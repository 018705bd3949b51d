"""Reading and writing audio files. soundfile is imported on first use, so the rest of sonograd works without it."""

from sonograd.io._load import load
from sonograd.io._save import save

__all__ = ["load", "save"]
