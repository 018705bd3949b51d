"""Critically sampled filter banks: a few wide bands by PQMF, and many narrow ones by the MDCT."""

import math

import torch
from torch import Tensor

from sonograd._core.checks import check_bins, check_choice, check_floating, check_length, check_tensor, check_waveform
from sonograd._core.dft import fft
from sonograd._core.framing import Framing, count_each_samples, excerpt, fit_length, least_length, overlap_add
from sonograd._core.padded import extend, frame_counts, keep
from sonograd._core.precision import matmul, restore, widen, widest_dtype
from sonograd._core.tables import table_for
from sonograd.functional._fir import filter_frames
from sonograd.functional._lengths import item_lengths


def band_framing(n_bands: int, size: int) -> Framing:
    """Centred filters of ``size`` taps, with an output for each whole run of ``n_bands`` samples."""
    return Framing(size, n_bands, size // 2, size // 2 - (n_bands - 1), "constant", 0)


def split_bands(waveform: Tensor, filters: Tensor, lengths: Tensor | None) -> Tensor:
    """Correlate each channel of ``(..., channel, time)`` with centred ``filters`` ``(band, tap)``, and decimate."""
    check_waveform("x", waveform)
    check_tensor("x", waveform, 2, "(..., channel, time)")
    filters = table_for("x", waveform, "analysis_filter", filters)
    n_bands, size = int(filters.shape[0]), int(filters.shape[1])
    check_length("x", waveform.shape[-1], n_bands)
    framing, lengths = band_framing(n_bands, size), item_lengths("x", waveform, lengths, 2)
    return restore(filter_frames(widen(waveform), filters, lengths, framing), waveform).flatten(-3, -2)


def join_bands(bands: Tensor, filters: Tensor, lengths: Tensor | None) -> Tensor:
    """Put zeros between the samples of each channel's bands, correlate with ``filters``, and add the bands up."""
    check_waveform("x", bands)
    filters = table_for("x", bands, "synthesis_filter", filters)
    n_bands, size = int(filters.shape[0]), int(filters.shape[1])
    if bands.dim() < 2 or bands.shape[-2] % n_bands != 0:
        raise ValueError(
            f"x must have the shape (..., channels * {n_bands}, time) to match subbands, but got {list(bands.shape)}"
        )
    check_length("x", bands.shape[-1], 1)
    lengths = item_lengths("x", bands, lengths, 2)
    by_channel = keep(widen(bands), lengths).reshape(
        list(bands.shape[:-2]) + [bands.shape[-2] // n_bands, n_bands, bands.shape[-1]]
    )
    summed = overlap_add(matmul(by_channel.transpose(-1, -2), n_bands * filters.flip(1)), n_bands)
    joined = restore(excerpt(summed, size // 2, n_bands * bands.shape[-1]), bands)
    return joined if lengths is None else keep(joined, n_bands * lengths)


def mdct_framing(frame_len: int, padding: str) -> Framing:
    """Frames that overlap by half, with zeros at each end."""
    check_choice("padding", padding, ["same", "center"])
    if padding == "same" and frame_len % 4 != 0:
        raise ValueError(f"frame_len must be a multiple of 4 for padding='same', but got {frame_len}")
    edge = frame_len // (2 if padding == "center" else 4)
    return Framing(frame_len, frame_len // 2, edge, edge, "constant", 0)


def _twiddles(window: Tensor) -> tuple[Tensor, Tensor]:
    """Factors for the samples and for the bins, between which a Fourier transform of a frame becomes the MDCT.

    With ``M`` bins and ``c = (M + 1) / 2``, the angle ``pi (n + c) (k + 1/2) / M`` is the transform's own ``pi n k /
    M``, plus a part that depends on ``n`` alone and one that depends on ``k`` alone.
    """
    n_bins = window.shape[0] // 2
    steps = torch.arange(2 * n_bins, dtype=widest_dtype(window.device), device=window.device)
    angles = torch.cat([steps / 2, (steps[:n_bins] + 0.5) * ((n_bins + 1) / 2)]) * (-math.pi / n_bins)
    turns = torch.complex(angles.cos().to(window.dtype), angles.sin().to(window.dtype))
    return turns[: 2 * n_bins] * (window * math.sqrt(2 / n_bins)), turns[2 * n_bins :]


def mdct(waveform: Tensor, window: Tensor, padding: str, lengths: Tensor | None) -> Tensor:
    """Transform ``(..., time)`` into ``(..., bin, frame)``."""
    check_waveform("waveform", waveform)
    size, framing = window.shape[0], mdct_framing(window.shape[0], padding)
    check_length("waveform", waveform.shape[-1], least_length(framing))
    of_samples, of_bins = _twiddles(table_for("waveform", waveform, "window", window))
    lengths = item_lengths("waveform", waveform, lengths)
    frames = extend(widen(waveform), framing, lengths).unfold(-1, size, framing.hop)
    frames = keep(frames, frame_counts(lengths, framing), -2)
    return (fft(frames * of_samples, onesided=False)[..., : size // 2] * of_bins).real.transpose(-1, -2).contiguous()


def inverse_mdct(coefficients: Tensor, window: Tensor, padding: str, lengths: Tensor | None) -> Tensor:
    """The transpose of :func:`mdct`, which is its inverse wherever two frames overlap."""
    size, framing = window.shape[0], mdct_framing(window.shape[0], padding)
    check_bins("coefficients", coefficients, size // 2, f"for frame_len={size}")
    check_floating("coefficients", coefficients)
    check_length("coefficients", coefficients.shape[-1], 1, "frames")
    of_samples, of_bins = _twiddles(table_for("coefficients", coefficients, "window", window))
    lengths = item_lengths("coefficients", coefficients, lengths, 2)
    spectra = fit_length(keep(widen(coefficients), lengths).transpose(-1, -2) * of_bins, size)
    summed = overlap_add((fft(spectra, onesided=False) * of_samples).real, size // 2)
    waveform = restore(summed[..., framing.left : summed.shape[-1] - framing.right], coefficients)
    return waveform if lengths is None else keep(waveform, count_each_samples(lengths, framing))
