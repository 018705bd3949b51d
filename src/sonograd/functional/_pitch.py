"""Changes of speed and of pitch."""

import math

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import (
    check_finite,
    check_framing,
    check_frequency,
    check_positive,
    check_real,
    check_tensor,
    check_waveform,
)
from sonograd._core.framing import fit_length
from sonograd._core.graphs import for_any_length
from sonograd._core.limits import check_limit
from sonograd._core.precision import restore, widen, widest
from sonograd.functional._resample import reduce_rates, resample
from sonograd.functional._spectrogram import inverse_spectrogram, spectrogram
from sonograd.functional._stretch import stretch


def speed_rates(orig_freq: int, factor: float) -> tuple[int, int]:
    """The two rates, in lowest terms, between which resampling changes the speed by ``factor``."""
    check_frequency("orig_freq", orig_freq)
    check_positive("factor", factor)
    if factor * orig_freq < 1:
        raise ValueError(f"factor must be at least 1 / orig_freq ({1 / orig_freq}), but got {factor}")
    check_limit("1 / factor", 1 / factor, "stretch")
    check_limit("factor times orig_freq", factor * orig_freq, "frequency")
    return reduce_rates(int(factor * orig_freq), int(orig_freq))


def speed_lengths(lengths: Tensor | None, n_in: int, n_out: int) -> Tensor | None:
    """The new ``lengths``, in their own dtype, which may be floating."""
    if lengths is None:
        return None
    check_tensor("lengths", lengths)
    check_real("lengths", lengths)
    if lengths.is_floating_point():
        return (widest(lengths) * n_out / n_in).ceil().to(lengths.dtype)
    return padded.resampled_lengths(lengths.long(), n_in, n_out).to(lengths.dtype)


def speed(
    waveform: Tensor, orig_freq: int, factor: float, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Play a clip ``factor`` times as fast, which also changes its pitch.

    It is resampled from the rate ``int(factor * orig_freq)`` to ``orig_freq``; see :func:`resample`.

    Args:
        waveform: Samples, ``(..., time)``.
        orig_freq: Their rate.
        factor: Above 1 is faster and shorter.
        lengths: The samples that each row has before its padding, in any shape.

    Returns:
        The waveform, and the new lengths or ``None``.

    Example:
        >>> faster, lengths = speed(torch.randn(2, 1000), 16000, 1.25, torch.tensor([1000, 501]))
        >>> faster.shape, lengths
        (torch.Size([2, 800]), tensor([800, 401]))
    """
    check_waveform("waveform", waveform)
    n_in, n_out = speed_rates(orig_freq, factor)
    return resample(waveform, n_in, n_out), speed_lengths(lengths, n_in, n_out)


def shift_rates(sample_rate: int, n_steps: int, bins_per_octave: int) -> tuple[float, int]:
    """The tempo at which to play a clip, and the sample rate at which it then has its former duration."""
    check_frequency("sample_rate", sample_rate)
    check_finite("n_steps", n_steps)
    check_positive("bins_per_octave", bins_per_octave)
    check_limit("n_steps / bins_per_octave", n_steps / bins_per_octave, "octaves")
    tempo: float = 2.0 ** (-float(n_steps) / float(bins_per_octave))
    if sample_rate / tempo < 1:
        raise ValueError(f"n_steps must leave a sample rate of at least 1 Hz, but got {n_steps}")
    stretched_rate = int(sample_rate / tempo)
    term = max(stretched_rate, int(sample_rate)) // math.gcd(stretched_rate, int(sample_rate))
    check_limit("the ratio of rates for this sample_rate and n_steps, in lowest terms,", term, "ratio")
    return tempo, stretched_rate


@for_any_length
def change_tempo(
    waveform: Tensor, tempo: float, window: Tensor, n_fft: int, hop_length: int, win_length: int
) -> Tensor:
    """A clip at another tempo and the same pitch, in its working precision."""
    frames = spectrogram(waveform, 0, window, n_fft, hop_length, win_length, None, False)
    length = int(round(float(waveform.shape[-1]) / tempo))  # noqa: RUF046 (in TorchScript, round gives a float)
    return inverse_spectrogram(stretch(frames, tempo), length, 0, window, n_fft, hop_length, win_length, False)


def pitch_shift(
    waveform: Tensor,
    sample_rate: int,
    n_steps: int,
    bins_per_octave: int = 12,
    n_fft: int = 512,
    win_length: int | None = None,
    hop_length: int | None = None,
    window: Tensor | None = None,
) -> Tensor:
    """Change the pitch and keep the duration, by :func:`phase_vocoder` and then :func:`resample`.

    Gradients reach the waveform and the window; they are zero through bins that are exactly zero.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        n_steps: Steps up, or down if negative. Outside TorchScript it may have a fraction.
        bins_per_octave: Steps in an octave.
        n_fft: Samples in a frame.
        win_length: Samples in the window; by default ``n_fft``.
        hop_length: Samples from one frame to the next; by default ``n_fft // 4``.
        window: The window, ``(win_length,)``; by default Hann's.

    Returns:
        The waveform, in its own shape and dtype.

    Example:
        >>> pitch_shift(torch.randn(2, 44100), 44100, 4).shape
        torch.Size([2, 44100])
    """
    check_waveform("waveform", waveform)
    tempo, stretched_rate = shift_rates(sample_rate, n_steps, bins_per_octave)
    n_fft, hop, size = check_framing(n_fft, hop_length, win_length, invertible=True)
    samples = widen(waveform)
    if window is None:
        window = torch.hann_window(size, dtype=samples.dtype, device=samples.device)
    shifted = resample(change_tempo(samples, tempo, window, n_fft, hop, size), stretched_rate, sample_rate)
    return restore(fit_length(shifted, waveform.shape[-1]), waveform)
