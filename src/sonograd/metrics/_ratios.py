"""Ratios of signal to error in decibels. They differ in what may be done to the target before the two are compared."""

from collections.abc import Callable
from typing import TypeAlias

from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.checks import check_integer
from sonograd._core.limits import check_limit
from sonograd._core.modes import savable
from sonograd._core.precision import cast
from sonograd._ops.inner_products import inner_products
from sonograd._ops.projection import project
from sonograd.functional._pairs import Signals, waveforms

#: A ratio counts as at most this, and at least its reciprocal.
_LARGEST_RATIO = 1e10

#: From the inner product of an estimate and a target, and their energies, to the energies of signal and error.
Split: TypeAlias = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def _decibels(signal: Tensor, error: Tensor) -> Tensor:
    """The ratio of two energies, within its limits."""
    is_silent = signal < safe.least_energy(signal.dtype)
    signal = signal.masked_fill(is_silent, 1.0)
    inverse = (error / signal).masked_fill(is_silent, _LARGEST_RATIO)
    return -10 * inverse.clamp(1 / _LARGEST_RATIO, _LARGEST_RATIO).log10()


def split_unscaled(product: Tensor, of_estimate: Tensor, of_target: Tensor) -> tuple[Tensor, Tensor]:
    """The signal is the target."""
    return of_target, of_estimate - 2 * product + of_target


def split_scaled(product: Tensor, of_estimate: Tensor, of_target: Tensor) -> tuple[Tensor, Tensor]:
    """The signal is the multiple of the target that is nearest to the estimate."""
    signal = product * safe.divide(product, of_target, safe.least_energy(of_target.dtype))
    return signal, of_estimate - signal


def _prepared(signals: Signals, zero_mean: bool) -> tuple[Tensor, Tensor]:
    x, y = (
        padded.keep(each - padded.mean(each, signals.lengths) if zero_mean else savable(each), signals.lengths)
        for each in (signals.estimate, signals.target)
    )
    return x, y


def pair_scores(split: Split, signals: Signals, n_sources: int, zero_mean: bool = False) -> Tensor:
    """The score ``(group, estimate, target)`` of every pair within groups of ``n_sources`` rows."""
    x, y = (each.reshape(len(each) // n_sources, n_sources, each.shape[1]) for each in _prepared(signals, zero_mean))
    products = inner_products(x, y)
    signal, error = split(products[:, :-2], products[:, -2, :, None], products[:, -1:])
    return cast(_decibels(signal, error), x.dtype)


def snr(estimate: Tensor, target: Tensor, *, zero_mean: bool = False, lengths: Tensor | None = None) -> Tensor:
    """Compute the signal-to-noise ratio, ``10 log10(sum(target ** 2) / sum((estimate - target) ** 2))``.

    Higher is better. A score lies from -100 dB, which a silent target gives, to 100 dB, which a perfect estimate gives.
    At those limits its gradient is zero. No epsilon is added, so the score does not depend on the level of the pair.
    Silence is a sum of squares below 1e-50.

    Args:
        estimate: Samples, ``(..., time)``.
        target: The clean signal, in the same shape.
        zero_mean: First take its mean from each row.
        lengths: The samples of each item of a padded batch.

    Returns:
        Decibels, ``(...)``.

    Example:
        >>> target = torch.randn(1000)
        >>> snr(torch.stack([1.1 * target, target, 0 * target]), target).round().abs()
        tensor([ 20., 100.,   0.])
    """
    signals = waveforms("estimate", estimate, "target", target, lengths)
    return pair_scores(split_unscaled, signals, 1, zero_mean).view(signals.leading)


def si_sdr(estimate: Tensor, target: Tensor, *, zero_mean: bool = False, lengths: Tensor | None = None) -> Tensor:
    """Compute the scale-invariant signal-to-distortion ratio of Le Roux et al. (2019).

    It is the :func:`snr` of the estimate against ``a * target``, where ``a = sum(estimate * target) / sum(target **
    2)`` fits best. Higher is better. It has the same limits, and a silent estimate also gives -100 dB.
    :class:`sonograd.losses.SISDRLoss` is auraloss's version: it has the opposite sign, an epsilon and
    ``zero_mean=True``.

    Args:
        estimate: Samples, ``(..., time)``.
        target: The clean signal, in the same shape.
        zero_mean: First take its mean from each row, which gives what is also called SI-SNR.
        lengths: The samples of each item of a padded batch.

    Returns:
        Decibels, ``(...)``.

    Example:
        >>> si_sdr(torch.tensor([5.0, 0.5]), torch.tensor([1.0, 0.0]))
        tensor(20.)
    """
    signals = waveforms("estimate", estimate, "target", target, lengths)
    return pair_scores(split_scaled, signals, 1, zero_mean).view(signals.leading)


def sdr(
    estimate: Tensor, target: Tensor, *, taps: int = 512, zero_mean: bool = False, lengths: Tensor | None = None
) -> Tensor:
    """Compute the signal-to-distortion ratio of BSS Eval (Vincent, Gribonval and Févotte, 2006).

    It is the :func:`snr` of the estimate against the target after the causal filter that fits best, so it forgives a
    short delay and a change of tone. That is the SDR of mir_eval's ``bss_eval_sources``, with each row taken alone; to
    pair sources, see :func:`pit`. Higher is better. It has the limits of :func:`si_sdr`, and is computed in float64.

    If a band of the target is empty to some 140 dB, as after upsampling and fading, rounding decides the filter there.
    Libraries then disagree: by up to 0.1 dB for a good estimate, and by more for one below 0 dB.

    Args:
        estimate: Samples, ``(..., time)``. A clip should be many times as long as the filter.
        target: The clean signal, in the same shape.
        taps: The length of the filter.
        zero_mean: First take its mean from each row.
        lengths: The samples of each item of a padded batch.

    Returns:
        Decibels, ``(...)``.

    Example:
        >>> target = torch.nn.functional.pad(torch.randn(8000), (0, 100))
        >>> sdr(target.roll(100), target), bool(si_sdr(target.roll(100), target) < 0)
        (tensor(100.), True)
    """
    taps = check_integer("taps", taps, 1, "taps")
    check_limit("taps squared", taps * taps, "table")
    signals = waveforms("estimate", estimate, "target", target, lengths)
    signal, error = project(*_prepared(signals, zero_mean), taps).unbind(1)
    return cast(_decibels(signal, error), signals.estimate.dtype).view(signals.leading)
