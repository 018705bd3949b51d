"""The operations as functions, under the names and signatures of ``torchaudio.functional``."""

from sonograd.functional._centroid import spectral_centroid
from sonograd.functional._cepstrum import create_dct
from sonograd.functional._decibels import DB_to_amplitude, amplitude_to_DB
from sonograd.functional._deltas import compute_deltas
from sonograd.functional._griffin_lim import griffinlim
from sonograd.functional._masking import mask_along_axis, mask_along_axis_iid
from sonograd.functional._mel import melscale_fbanks
from sonograd.functional._mu_law import mu_law_decoding, mu_law_encoding
from sonograd.functional._normalization import sliding_window_cmn
from sonograd.functional._resample import resample
from sonograd.functional._spectrogram import inverse_spectrogram, spectrogram
from sonograd.functional._stretch import phase_vocoder
from sonograd.functional._vad import vad
from sonograd.functional._volume import gain

__all__ = [
    "DB_to_amplitude",
    "amplitude_to_DB",
    "compute_deltas",
    "create_dct",
    "gain",
    "griffinlim",
    "inverse_spectrogram",
    "mask_along_axis",
    "mask_along_axis_iid",
    "melscale_fbanks",
    "mu_law_decoding",
    "mu_law_encoding",
    "phase_vocoder",
    "resample",
    "sliding_window_cmn",
    "spectral_centroid",
    "spectrogram",
    "vad",
]
