"""The operations as functions, under the names and signatures of ``torchaudio.functional``."""

from sonograd.functional._decibels import DB_to_amplitude, amplitude_to_DB
from sonograd.functional._griffin_lim import griffinlim
from sonograd.functional._mel import melscale_fbanks
from sonograd.functional._spectrogram import inverse_spectrogram, spectrogram

__all__ = ["DB_to_amplitude", "amplitude_to_DB", "griffinlim", "inverse_spectrogram", "melscale_fbanks", "spectrogram"]
