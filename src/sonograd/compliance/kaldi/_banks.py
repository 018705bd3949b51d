"""Kaldi's mel scale, its warping for the length of a vocal tract, and its filter bank."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core.checks import (
    check_finite,
    check_frequency,
    check_integer,
    check_number,
    check_positive,
    check_range,
    check_real,
    check_tensor,
)
from sonograd._core.graphs import precomputed
from sonograd._core.precision import widen, widest_dtype
from sonograd._core.tables import placed
from sonograd._design.banks import check_bank, triangles


class Bands(NamedTuple):
    """The settings of a filter bank, under the names that :func:`fbank` has for them."""

    num_mel_bins: int
    low_freq: float
    high_freq: float
    vtln_low: float
    vtln_high: float
    vtln_warp: float


def _values(name: str, x: Tensor) -> Tensor:
    check_tensor(name, x)
    check_real(name, x)
    return widen(x)


def mel_scale_scalar(freq: float) -> float:
    """Convert one frequency from Hz to Kaldi's mels: ``1127 ln(1 + freq / 700)``.

    Example:
        >>> round(mel_scale_scalar(1000.0))
        1000
    """
    return 1127 * math.log1p(freq / 700)


def inverse_mel_scale_scalar(mel_freq: float) -> float:
    """Undo :func:`mel_scale_scalar`.

    Example:
        >>> round(inverse_mel_scale_scalar(1000.0))
        1000
    """
    return 700 * math.expm1(mel_freq / 1127)


def mel_scale(freq: Tensor) -> Tensor:
    """:func:`mel_scale_scalar` for a tensor of any shape, in float32 or wider.

    Example:
        >>> mel_scale(torch.tensor([0.0, 1000.0])).round()
        tensor([   0., 1000.])
    """
    return 1127 * (_values("freq", freq) / 700).log1p()


def inverse_mel_scale(mel_freq: Tensor) -> Tensor:
    """Undo :func:`mel_scale`.

    Example:
        >>> inverse_mel_scale(torch.tensor([0.0, 1000.0])).round()
        tensor([   0., 1000.])
    """
    return 700 * (_values("mel_freq", mel_freq) / 1127).expm1()


def vtln_warp_freq(
    vtln_low_cutoff: float,
    vtln_high_cutoff: float,
    low_freq: float,
    high_freq: float,
    vtln_warp_factor: float,
    freq: Tensor,
) -> Tensor:
    """Warp frequencies by three straight lines, to normalise the length of a vocal tract.

    The middle line divides by the factor. The outer ones join it to ``low_freq`` and ``high_freq``, which stay in
    place, as does everything beyond them.

    Args:
        vtln_low_cutoff: The middle line begins where a frequency and its image are both at least this, in Hz.
        vtln_high_cutoff: It ends where one of them reaches this.
        low_freq: The lowest frequency of the filter bank.
        high_freq: The highest.
        vtln_warp_factor: Above 1 lowers frequencies.
        freq: Frequencies in Hz, of any shape.

    Returns:
        Their images, in float32 or wider.

    Example:
        >>> vtln_warp_freq(100.0, 7500.0, 20.0, 8000.0, 1.25, torch.tensor([10.0, 1000.0, 8000.0]))
        tensor([  10.,  800., 8000.])
    """
    check_positive("vtln_warp_factor", vtln_warp_factor)
    check_finite("low_freq", low_freq, "frequency")
    check_finite("high_freq", high_freq, "frequency")
    first, last = vtln_low_cutoff * max(vtln_warp_factor, 1.0), vtln_high_cutoff * min(vtln_warp_factor, 1.0)
    if not (low_freq < vtln_low_cutoff < high_freq and low_freq < vtln_high_cutoff < high_freq):
        raise ValueError(
            f"the VTLN cutoffs must lie between low_freq and high_freq ({low_freq} and {high_freq}), "
            + f"but vtln_low and vtln_high are {vtln_low_cutoff} and {vtln_high_cutoff}"
        )
    hz = _values("freq", freq)
    # Each frequency moves by a fraction of `lever`, which is the frequency itself and falls to zero at both ends.
    rising, falling = (hz - low_freq) * (first / (first - low_freq)), (high_freq - hz) * (last / (high_freq - last))
    lever = torch.where(hz < first, rising, torch.where(hz < last, hz, falling))
    return torch.where((hz < low_freq) | (hz > high_freq), hz, hz + (1 / vtln_warp_factor - 1) * lever)


def vtln_warp_mel_freq(
    vtln_low_cutoff: float,
    vtln_high_cutoff: float,
    low_freq: float,
    high_freq: float,
    vtln_warp_factor: float,
    mel_freq: Tensor,
) -> Tensor:
    """:func:`vtln_warp_freq` from mels to mels. The settings are still in Hz.

    Example:
        >>> vtln_warp_mel_freq(100.0, 7500.0, 20.0, 8000.0, 1.25, torch.tensor([1000.0])).round()
        tensor([859.])
    """
    hz = inverse_mel_scale(mel_freq)
    return mel_scale(vtln_warp_freq(vtln_low_cutoff, vtln_high_cutoff, low_freq, high_freq, vtln_warp_factor, hz))


@precomputed
def design_bank(bands: Bands, n_fft: int, sample_frequency: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """The weights ``(n_fft // 2 + 1, band)``, and the corners in mels. A function needs them on every call."""
    nyquist, dtype = float(sample_frequency) / 2, widest_dtype(device)
    n_bins, n_bands = check_bank(n_fft // 2 + 1, "num_mel_bins", bands.num_mel_bins)
    check_range("low_freq", bands.low_freq, 0, nyquist)
    check_range("high_freq", bands.high_freq, -nyquist, nyquist)
    check_number("vtln_high", bands.vtln_high)
    low, high = bands.low_freq, bands.high_freq + (nyquist if bands.high_freq <= 0 else 0.0)
    if low >= high:
        raise ValueError(f"low_freq must be below high_freq ({high}), but got {low}")

    count = n_bands + 2
    corners = torch.linspace(mel_scale_scalar(low), mel_scale_scalar(high), count, dtype=dtype, device=device)
    if bands.vtln_warp != 1:
        cutoff = bands.vtln_high + (nyquist if bands.vtln_high < 0 else 0.0)
        corners = vtln_warp_mel_freq(bands.vtln_low, cutoff, low, high, bands.vtln_warp, corners)
    # The triangles are straight in mels, not in Hz.
    bins = mel_scale(torch.linspace(0, nyquist, n_bins, dtype=dtype, device=device))
    return triangles(bins, corners), corners


def get_mel_banks(
    num_bins: int,
    window_length_padded: int,
    sample_freq: float,
    low_freq: float,
    high_freq: float,
    vtln_low: float,
    vtln_high: float,
    vtln_warp_factor: float,
) -> tuple[Tensor, Tensor]:
    """Build the filter bank of :func:`fbank` in float64, and return it in PyTorch's default dtype and device.

    Args:
        num_bins: The number of bands.
        window_length_padded: The size of the FFT, which is even.
        sample_freq: Samples per second.
        low_freq: Where the lowest band begins, in Hz.
        high_freq: Where the highest ends. Zero or less counts from the Nyquist frequency.
        vtln_low: The lower cutoff of :func:`vtln_warp_freq`.
        vtln_high: The upper one. Less than zero counts from the Nyquist frequency.
        vtln_warp_factor: Its factor; 1 for no warping.

    Returns:
        The weights of all bins but the last, ``(num_bins, window_length_padded // 2)``, and the centre of each band in
        Hz, ``(num_bins, 1)``.

    Example:
        >>> get_mel_banks(80, 512, 16000.0, 20.0, 0.0, 100.0, -500.0, 1.0)[0].shape
        torch.Size([80, 256])
    """
    num_bins = check_integer("num_bins", num_bins, 1, "bands")
    window_length_padded = check_integer("window_length_padded", window_length_padded, 1, "frame")
    check_frequency("sample_freq", sample_freq)
    if window_length_padded % 2 == 1:
        raise ValueError(f"window_length_padded must be even, but got {window_length_padded}")
    bands = Bands(num_bins, low_freq, high_freq, vtln_low, vtln_high, vtln_warp_factor)
    weights, corners = design_bank(bands, window_length_padded, sample_freq, torch.device("cpu"))
    return placed(weights[:-1].T.contiguous()), placed(inverse_mel_scale(corners[1:-1, None]))
