"""Features of frames: the centre of mass of each spectrum, and slopes over time."""

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.checks import (
    check_floating,
    check_frequency,
    check_integer,
    check_length,
    check_pad_mode,
    check_tensor,
)
from sonograd._core.precision import widen
from sonograd.functional._lengths import item_lengths
from sonograd.functional._spectrogram import spectrogram


def spectral_centroid(
    waveform: Tensor,
    sample_rate: int,
    pad: int,
    window: Tensor | None,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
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
    check_frequency("sample_rate", sample_rate)
    weights = spectrogram(waveform, pad, window, n_fft, hop_length, win_length, 1.0, False)
    freqs = torch.linspace(0, float(sample_rate // 2), weights.shape[-2], dtype=weights.dtype, device=weights.device)
    return safe.divide((freqs.unsqueeze(1) * weights).sum(-2), weights.sum(-2), safe.floor())


def check_deltas(win_length: int, mode: str) -> int:
    """Check what deltas are given, and return ``win_length`` as an integer."""
    check_pad_mode("mode", mode)
    return check_integer("win_length", win_length, 3, "taps")


def compute_deltas(
    specgram: Tensor, win_length: int = 5, mode: str = "replicate", lengths: Tensor | None = None
) -> Tensor:
    """Compute the slope of the straight line that fits each frame's neighbourhood best.

    That is ``sum(k * (x[t + k] - x[t - k])) / (2 * sum(k ** 2))``, for ``k`` from 1 to ``(win_length - 1) // 2``.

    Args:
        specgram: Features, ``(..., time)``.
        win_length: Frames in the neighbourhood, at least 3. An even number counts as one less.
        mode: How the ends are padded: ``"replicate"``, ``"reflect"``, ``"constant"`` or ``"circular"``.
        lengths: The frames of each item of a padded batch. It is padded at its own end, and zeros follow its slopes.

    Returns:
        The slopes, in the shape of ``specgram`` and in float32 or wider.

    Example:
        >>> compute_deltas(torch.tensor([0.0, 2.0, 4.0, 6.0]), win_length=3)
        tensor([1., 2., 2., 1.])
    """
    win_length = check_deltas(win_length, mode)
    check_tensor("specgram", specgram, 1, "(..., time)")
    check_floating("specgram", specgram)
    length, reach = specgram.shape[-1], (win_length - 1) // 2
    check_length("specgram", length, 1, "frames")
    lengths = item_lengths("specgram", specgram, lengths)

    frames = padded.pad(widen(specgram), reach, reach, mode, lengths)
    total = frames.narrow(-1, reach + 1, length) - frames.narrow(-1, reach - 1, length)
    for k in range(2, reach + 1):
        total = total.add(frames.narrow(-1, reach + k, length) - frames.narrow(-1, reach - k, length), alpha=k)
    return padded.keep(total / (reach * (reach + 1) * (2 * reach + 1) // 3), lengths)
