"""The operations as modules, under the names, signatures and checkpoint keys of ``torchaudio.transforms``."""

from sonograd.transforms._beamforming import MVDR, PSD, RTFMVDR, SoudenMVDR
from sonograd.transforms._cepstrum import LFCC, MFCC
from sonograd.transforms._features import AmplitudeToDB, ComputeDeltas, SlidingWindowCmn, SpectralCentroid
from sonograd.transforms._filter_banks import MDCT, PQMF, InverseMDCT
from sonograd.transforms._filters import Convolve, Deemphasis, FFTConvolve, IIRFilter, Preemphasis
from sonograd.transforms._griffin_lim import GriffinLim
from sonograd.transforms._kaldi import KaldiFbank
from sonograd.transforms._masking import FrequencyMasking, SpecAugment, TimeMasking
from sonograd.transforms._mel import InverseMelScale, MelScale, MelSpectrogram
from sonograd.transforms._pitch import PitchShift, Speed, SpeedPerturbation, TimeStretch
from sonograd.transforms._resample import Resample
from sonograd.transforms._spectrogram import InverseSpectrogram, Spectrogram
from sonograd.transforms._transducer import RNNTLoss
from sonograd.transforms._vad import Vad
from sonograd.transforms._volume import AddNoise, Fade, Loudness, MuLawDecoding, MuLawEncoding, Vol

__all__ = [
    "LFCC",
    "MDCT",
    "MFCC",
    "MVDR",
    "PQMF",
    "PSD",
    "RTFMVDR",
    "AddNoise",
    "AmplitudeToDB",
    "ComputeDeltas",
    "Convolve",
    "Deemphasis",
    "FFTConvolve",
    "Fade",
    "FrequencyMasking",
    "GriffinLim",
    "IIRFilter",
    "InverseMDCT",
    "InverseMelScale",
    "InverseSpectrogram",
    "KaldiFbank",
    "Loudness",
    "MelScale",
    "MelSpectrogram",
    "MuLawDecoding",
    "MuLawEncoding",
    "PitchShift",
    "Preemphasis",
    "RNNTLoss",
    "Resample",
    "SlidingWindowCmn",
    "SoudenMVDR",
    "SpecAugment",
    "SpectralCentroid",
    "Spectrogram",
    "Speed",
    "SpeedPerturbation",
    "TimeMasking",
    "TimeStretch",
    "Vad",
    "Vol",
]
