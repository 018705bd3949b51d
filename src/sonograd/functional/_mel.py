"""Mel and linear filter banks and the cosine transform, their application to a spectrogram, and the way back."""

import warnings

import torch
from torch import Tensor

from sonograd._core.checks import check_bins, check_floating, check_frequency
from sonograd._core.precision import matmul, widen
from sonograd._core.tables import placed, table_for, tables_for
from sonograd._design.banks import design_dct, design_linear_bank, design_mel_bank
from sonograd._ops.bands import Level, bands, no_cleaning
from sonograd._ops.pseudo_inverse import pseudo_inverse
from sonograd.functional._spectrogram import Settings, analyse, check_input, prepare


def design_fbanks(
    n_freqs: int, f_min: float, f_max: float, n_mels: int, sample_rate: int, norm: str | None, mel_scale: str
) -> Tensor:
    """The bank of :func:`melscale_fbanks`, in float64 on the CPU."""
    check_frequency("sample_rate", sample_rate)
    bank = design_mel_bank(n_freqs, float(sample_rate // 2), f_min, f_max, n_mels, norm, mel_scale)
    if not torch.compiler.is_compiling():
        n_empty = int((bank.amax(0) == 0).sum())
        if n_empty > 0:
            warnings.warn(
                f"{n_empty} of the {n_mels} mel bands hold none of the {n_freqs} frequency bins and are always zero; "
                + "fewer bands or a larger n_fft would fill them",
                stacklevel=3,
            )
    return bank


def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: str | None = None,
    mel_scale: str = "htk",
) -> Tensor:
    """Build triangular filters whose corners are evenly spaced in mels.

    The bank is computed in float64, and returned in PyTorch's default dtype (at least float32) on its default device.
    It warns if a band is so narrow that it falls between two bins.

    Args:
        n_freqs: Bins in the spectrogram, taken to run evenly from 0 Hz to ``sample_rate // 2``.
        f_min: Where the lowest band begins, in Hz.
        f_max: Where the highest band ends, in Hz.
        n_mels: The number of bands.
        sample_rate: Samples per second.
        norm: ``None`` gives each triangle a height of 1, and ``"slaney"`` an area of 1 over frequency in Hz.
        mel_scale: ``"htk"`` or ``"slaney"``.

    Returns:
        The weights, ``(n_freqs, n_mels)``.

    Example:
        >>> melscale_fbanks(513, 0.0, 8000.0, 80, 22050, norm="slaney", mel_scale="slaney").shape
        torch.Size([513, 80])
    """
    return placed(design_fbanks(n_freqs, f_min, f_max, n_mels, sample_rate, norm, mel_scale))


def design_linear_fbanks(n_freqs: int, f_min: float, f_max: float, n_filter: int, sample_rate: int) -> Tensor:
    """The bank of :func:`linear_fbanks`, in float64 on the CPU."""
    check_frequency("sample_rate", sample_rate)
    return design_linear_bank(n_freqs, float(sample_rate // 2), f_min, f_max, n_filter)


def linear_fbanks(n_freqs: int, f_min: float, f_max: float, n_filter: int, sample_rate: int) -> Tensor:
    """Build triangular filters of height 1 whose corners are evenly spaced in Hz; see :func:`melscale_fbanks`.

    Args:
        n_freqs: Bins in the spectrogram, taken to run evenly from 0 Hz to ``sample_rate // 2``.
        f_min: Where the lowest band begins, in Hz.
        f_max: Where the highest band ends, in Hz.
        n_filter: The number of bands.
        sample_rate: Samples per second.

    Returns:
        The weights, ``(n_freqs, n_filter)``.

    Example:
        >>> linear_fbanks(5, 0.0, 4000.0, 1, 8000).T
        tensor([[0.0000, 0.5000, 1.0000, 0.5000, 0.0000]])
    """
    return placed(design_linear_fbanks(n_freqs, f_min, f_max, n_filter, sample_rate))


def apply_bank(specgram: Tensor, bank: Tensor, name: str = "specgram", bank_name: str = "fb") -> Tensor:
    """Gather ``(..., freq, time)`` into ``(..., band, time)`` with the weights ``(freq, band)``."""
    check_bins(name, specgram, bank.shape[0], f"to match {bank_name}")
    check_floating(name, specgram)
    bank = table_for(name, specgram, bank_name, bank)
    # With time ahead of frequency, as an STFT lies in memory, this is a single matrix product.
    return matmul(widen(specgram).transpose(-1, -2), bank).transpose(-1, -2)


def analyse_bands(
    waveform: Tensor,
    window: Tensor,
    settings: Settings,
    lengths: Tensor | None,
    bank: Tensor,
    bank_name: str,
    root_guard: tuple[float, float] | None = None,
) -> Tensor:
    """``apply_bank`` of a spectrogram, in one operation.

    With a ``root_guard``, which is a floor and an offset, the bank gathers the roots of the guarded powers.
    """
    power = settings.power
    if power is None or not settings.onesided or bank.dim() != 2 or bank.shape[0] != settings.framing.size // 2 + 1:
        return apply_bank(analyse(waveform, window, settings, lengths), bank, "specgram", bank_name)
    check_input(waveform, window, settings)
    window, bank = tables_for("waveform", waveform, [("window", window), (bank_name, bank)])
    signal, window, lengths = prepare(waveform, window, settings, lengths)
    level = Level(power) if root_guard is None else Level(1.0, *root_guard)
    return bands(signal, window, bank, lengths, settings.framing, level, no_cleaning()).transpose(-1, -2)


def undo_bank(melspec: Tensor, bank: Tensor) -> Tensor:
    """The spectrogram of least norm whose bands come nearest to ``melspec``, with its negative values set to zero."""
    return apply_bank(melspec, pseudo_inverse(bank), "melspec").clamp_min(0)


def create_dct(n_mfcc: int, n_mels: int, norm: str | None) -> Tensor:
    """Build the matrix of the DCT-II, in float64, and return it in PyTorch's default dtype on its default device.

    Args:
        n_mfcc: The number of coefficients.
        n_mels: The number of bands.
        norm: ``"ortho"`` makes the columns orthonormal. With ``None`` they are twice a cosine, as in SciPy.

    Returns:
        The matrix ``(n_mels, n_mfcc)``, by which a row of bands is multiplied from the right.

    Example:
        >>> dct = create_dct(13, 40, "ortho")
        >>> torch.allclose(dct.T @ dct, torch.eye(13), atol=1e-6)
        True
    """
    return placed(design_dct(n_mfcc, n_mels, norm))
