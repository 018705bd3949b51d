"""Scores of an estimate against a target, for validation and as losses.

Each function takes ``(estimate, target)``, shaped ``(..., time)``, and gives one score for each row, ``(...)``, in
float32 or wider. Higher is better, except for the two distances. All are differentiable, so ``-si_sdr(x, y).mean()`` is
a loss. With ``lengths``, each item of a padded batch scores what it would alone. No row depends on another, and silence
gives a stated, finite score.
"""

from sonograd.metrics._distances import log_spectral_distance, mel_cepstral_distance
from sonograd.metrics._pit import pit
from sonograd.metrics._ratios import sdr, si_sdr, snr
from sonograd.metrics._stoi import stoi

__all__ = ["log_spectral_distance", "mel_cepstral_distance", "pit", "sdr", "si_sdr", "snr", "stoi"]
