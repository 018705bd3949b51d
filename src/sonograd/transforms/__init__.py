"""The operations as modules, under the names, signatures and checkpoint keys of ``torchaudio.transforms``."""

from sonograd.transforms._decibels import AmplitudeToDB
from sonograd.transforms._griffin_lim import GriffinLim
from sonograd.transforms._mel import MelScale, MelSpectrogram
from sonograd.transforms._spectrogram import InverseSpectrogram, Spectrogram

__all__ = ["AmplitudeToDB", "GriffinLim", "InverseSpectrogram", "MelScale", "MelSpectrogram", "Spectrogram"]
