"""The operations as modules, under the names, signatures and checkpoint keys of ``torchaudio.transforms``."""

from sonograd.transforms._centroid import SpectralCentroid
from sonograd.transforms._cepstrum import MFCC
from sonograd.transforms._decibels import AmplitudeToDB
from sonograd.transforms._deltas import ComputeDeltas
from sonograd.transforms._griffin_lim import GriffinLim
from sonograd.transforms._masking import FrequencyMasking, TimeMasking
from sonograd.transforms._mel import InverseMelScale, MelScale, MelSpectrogram
from sonograd.transforms._mu_law import MuLawDecoding, MuLawEncoding
from sonograd.transforms._normalization import SlidingWindowCmn
from sonograd.transforms._resample import Resample
from sonograd.transforms._spectrogram import InverseSpectrogram, Spectrogram
from sonograd.transforms._stretch import TimeStretch
from sonograd.transforms._vad import Vad
from sonograd.transforms._volume import Fade, Vol

__all__ = [
    "MFCC",
    "AmplitudeToDB",
    "ComputeDeltas",
    "Fade",
    "FrequencyMasking",
    "GriffinLim",
    "InverseMelScale",
    "InverseSpectrogram",
    "MelScale",
    "MelSpectrogram",
    "MuLawDecoding",
    "MuLawEncoding",
    "Resample",
    "SlidingWindowCmn",
    "SpectralCentroid",
    "Spectrogram",
    "TimeMasking",
    "TimeStretch",
    "Vad",
    "Vol",
]
