"""The centre of mass of a spectrum."""

import torch
from torch import Tensor

from sonograd._core import safe
from sonograd._core.checks import check_positive
from sonograd.functional._spectrogram import spectrogram


def spectral_centroid(
    waveform: Tensor, sample_rate: int, pad: int, window: Tensor, n_fft: int, hop_length: int, win_length: int
) -> Tensor:
    """Compute the mean frequency of each frame, weighted by magnitude.

    A silent frame, whose magnitudes add up to less than 1e-30, has the centroid 0 and no gradient.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second. The bins are taken to run evenly from 0 Hz to ``sample_rate // 2``.
        pad: Zeros to add at each end, before the frames are centred.
        window: The window, ``(win_length,)``, on the waveform's device.
        n_fft: Samples in a frame.
        hop_length: Samples from one frame to the next.
        win_length: Samples in the window.

    Returns:
        Frequencies in Hz, ``(..., time)``, in float32 or wider.

    Example:
        >>> tone = torch.cos(torch.pi / 2 * (torch.arange(801) % 4))  # 2 kHz
        >>> spectral_centroid(tone, 8000, 0, torch.hann_window(400), 400, 400, 400).round()
        tensor([2000., 2000., 2000.])
    """
    check_positive("sample_rate", sample_rate)
    weights = spectrogram(waveform, pad, window, n_fft, hop_length, win_length, 1.0, False)
    fractions = torch.linspace(0, 1, weights.shape[-2], dtype=weights.dtype, device=weights.device)
    return safe.divide((fractions[:, None] * weights).sum(-2), weights.sum(-2), safe.floor()) * (sample_rate // 2)
