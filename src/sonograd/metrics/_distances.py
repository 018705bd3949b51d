"""Distances between spectra in decibels, frame by frame. Lower is better."""

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.checks import check_framing, check_integer, check_non_negative
from sonograd._core.framing import Framing, centred
from sonograd._core.precision import cast, matmul
from sonograd._core.tables import brought_to
from sonograd._design.banks import design_dct, design_frame_bank
from sonograd._ops.bands import Level, bands, no_cleaning
from sonograd.functional._pairs import Signals, waveforms


def _framing(n_fft: int, hop_length: int | None) -> Framing:
    size, hop, _ = check_framing(n_fft, hop_length, None)
    return centred(size, hop)


def _differences(signals: Signals, framing: Framing, bank: Tensor | None, floor: float) -> Tensor:
    """The level of the estimate over that of the target in decibels, ``(row, frame, bin)``."""
    check_non_negative("floor", floor, "factor")
    window = torch.hann_window(framing.size, dtype=signals.estimate.dtype, device=signals.estimate.device)
    x, y = (
        bands(each, window, bank, signals.lengths, framing, Level(2.0), no_cleaning())
        .clamp_min(max(floor, safe.floor()))
        .log10()
        for each in (signals.estimate, signals.target)
    )
    return 10 * (x - y)


def _mean_root(squares: Tensor, signals: Signals, framing: Framing) -> Tensor:
    """The mean over the frames of the roots of ``(row, frame)``."""
    return padded.mean(safe.power(squares, 0.5), padded.frame_counts(signals.lengths, framing)).view(signals.leading)


def log_spectral_distance(
    estimate: Tensor,
    target: Tensor,
    *,
    n_fft: int = 2048,
    hop_length: int | None = None,
    floor: float = 1e-10,
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute the log-spectral distance (Gray and Markel, 1976) in decibels. Lower is better.

    With the power spectrograms ``P`` and ``Q`` under a centred Hann window, it is the mean over the frames of
    ``sqrt(mean((10 log10 P - 10 log10 Q) ** 2))``, where the inner mean runs over the bins. Papers on bandwidth
    extension leave out the two factors of 10, so their figures are a tenth of this. A frame in which the two are equal
    adds zero and gets no gradient.

    Args:
        estimate: Samples, ``(..., time)``.
        target: The clean signal, in the same shape.
        n_fft: Samples in a frame.
        hop_length: Samples from one frame to the next; by default a quarter of the frame.
        floor: The least power of a bin, below which it gets no gradient. It decides the distance from silence.
        lengths: The samples of each item of a padded batch.

    Returns:
        Decibels, ``(...)``.

    Example:
        >>> target = torch.randn(2, 16000)
        >>> log_spectral_distance(2 * target, target)
        tensor([6.0206, 6.0206])
    """
    signals, framing = waveforms("estimate", estimate, "target", target, lengths), _framing(n_fft, hop_length)
    return _mean_root(_differences(signals, framing, None, floor).square().mean(2), signals, framing)


def mel_cepstral_distance(
    estimate: Tensor,
    target: Tensor,
    sample_rate: int,
    *,
    n_mfcc: int = 13,
    n_mels: int = 80,
    n_fft: int = 1024,
    hop_length: int | None = None,
    floor: float = 1e-10,
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute the mel-cepstral distance (Kubichek, 1993) in decibels. Lower is better.

    It is the mean over the frames of ``10 / ln 10 * sqrt(2 * sum((c[d] - c'[d]) ** 2))`` for ``d`` from 1 to
    ``n_mfcc``. The cepstrum is ``c[d] = mean(ln P[m] * cos(π d (m + 1/2) / n_mels))``, over Slaney's mel bands ``P`` of
    the power under a centred Hann window. ``c[0]`` is left out, so the overall level does not count. A frame in which
    the two are equal adds zero and gets no gradient.

    The signals must line up, since there is no time warping. Toolkits differ in their cepstra, so compare only figures
    that were computed in the same way.

    Args:
        estimate: Samples, ``(..., time)``.
        target: The clean signal, in the same shape.
        sample_rate: Samples per second.
        n_mfcc: The number of coefficients after the first, which is below ``n_mels``.
        n_mels: The number of bands.
        n_fft: Samples in a frame.
        hop_length: Samples from one frame to the next; by default a quarter of the frame.
        floor: The least power of a band, below which it gets no gradient. A silent frame so has a flat spectrum, and
            is close to white noise.
        lengths: The samples of each item of a padded batch.

    Returns:
        Decibels, ``(...)``.

    Example:
        >>> target = torch.randn(16000)
        >>> louder, brighter = mel_cepstral_distance(torch.stack([2 * target, preemphasis(target)]), target, 16000)
        >>> bool(louder < 0.001), bool(brighter > 5)
        (True, True)
    """
    signals, framing = waveforms("estimate", estimate, "target", target, lengths), _framing(n_fft, hop_length)
    bank = design_frame_bank(framing.size, sample_rate, 0.0, None, n_mels, "slaney", "slaney")
    n_mfcc, n_mels = check_integer("n_mfcc", n_mfcc, 1, "bands"), bank.shape[1]
    if n_mfcc >= n_mels:
        raise ValueError(f"n_mfcc must be below n_mels ({n_mels}), but got {n_mfcc}")
    basis = design_dct(n_mfcc + 1, n_mels, "ortho")[:, 1:]
    bank, basis = (brought_to(signals.estimate, cast(table, signals.estimate.dtype)) for table in (bank, basis))
    # In an orthonormal basis, the formula is the root mean square of the difference that these coefficients describe.
    cepstra = matmul(_differences(signals, framing, bank, floor), basis)
    return _mean_root(cepstra.square().sum(2) / n_mels, signals, framing)
