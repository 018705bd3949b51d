"""Audio signal processing for PyTorch that you can train through."""

from sonograd import functional, losses, testing, transforms
from sonograd._kernels.dispatch import backend
from sonograd.io._load import load
from sonograd.io._save import save

__version__ = "0.1.0"

__all__ = ["backend", "functional", "load", "losses", "save", "testing", "transforms"]
