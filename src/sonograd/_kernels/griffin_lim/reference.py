"""The iteration of fast Griffin-Lim, from waveform to waveform.

The algorithm (Perraudin, Balazs and Søndergaard, 2013) takes its next phase from ``c + momentum * (c - c_before)``,
where ``c`` is the STFT of the latest waveform. The STFT is linear and a phase ignores scale, so that is the phase of
the STFT of ``waveform - momentum / (1 + momentum) * waveform_before``: the state is two waveforms, and no spectrum.
"""

from typing import NamedTuple

from torch import Tensor

from sonograd._core import safe
from sonograd._core.stft import istft, stft


class Settings(NamedTuple):
    """What an iteration needs besides tensors."""

    n_fft: int
    hop_length: int
    momentum: float


def pull(settings: Settings) -> float:
    """How much of the waveform before is taken from the latest."""
    return settings.momentum / (1 + settings.momentum)


def look_ahead(latest: Tensor, before: Tensor, settings: Settings) -> Tensor:
    """The waveform whose phases the next iteration takes."""
    return latest.add(before, alpha=-pull(settings))


def advance(latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings) -> Tensor:
    """The waveform that follows ``before`` and ``latest``."""
    ahead = look_ahead(latest, before, settings)
    spectrogram = safe.with_magnitude(stft(ahead, window, settings.n_fft, settings.hop_length), magnitude)
    return istft(spectrogram, window, settings.n_fft, settings.hop_length, settings.n_fft // 2, latest.shape[-1])


def iterate_reference(
    latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
) -> tuple[Tensor, Tensor]:
    """The latest waveform and the one before it, ``n_iter`` iterations on."""
    for _ in range(n_iter):
        latest, before = advance(latest, before, magnitude, window, settings), latest
    return latest, before
