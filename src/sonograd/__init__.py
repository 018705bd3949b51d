"""Audio signal processing for PyTorch that you can train through."""

from sonograd import compliance, functional, losses, presets, streaming, testing, transforms
from sonograd._kernels.dispatch import backend
from sonograd._standing_in import install_as_torchaudio
from sonograd.io._info import AudioMetaData, info
from sonograd.io._load import load
from sonograd.io._save import save

__version__ = "0.1.0"

__all__ = [
    "AudioMetaData",
    "backend",
    "compliance",
    "functional",
    "info",
    "install_as_torchaudio",
    "load",
    "losses",
    "presets",
    "save",
    "streaming",
    "testing",
    "transforms",
]
