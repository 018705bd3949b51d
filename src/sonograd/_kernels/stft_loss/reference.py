"""What the spectral losses measure, in plain PyTorch.

Every such loss has three steps. A :class:`Resolution` turns both signals into *levels* ``x`` and ``y``. These are
compared bin by bin, and the comparisons are averaged over each row into four *moments*. What remains is arithmetic on
a few numbers per row: weights, roots, and pooling over rows. The first two steps are what a kernel fuses, so a new
loss is a new field of ``Resolution`` or new arithmetic on the moments.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.stft import Edges, count_each_frames, stft
from sonograd._kernels.bands import Analysis, fused_bands, is_served
from sonograd._kernels.bands.reference import bands_reference

#: Along the last axis of the moments: ``(x - y)^2``, ``y^2``, the distance of ``ln x`` from ``ln y``, and
#: ``abs(x - y)``.
N_MOMENTS = 4
ERROR_POWER, TARGET_POWER, LOG_DISTANCE, ERROR_SIZE = range(N_MOMENTS)


class Resolution(NamedTuple):
    """One way of looking at the two signals: an STFT, and how its levels are formed and compared."""

    n_fft: int
    hop_length: int
    window: Tensor
    #: The least power of a bin. It is at least ``safe.floor()``.
    power_floor: float
    #: Whether the distance of the logarithms is the square of their difference, or its absolute value.
    squared: bool
    #: The logarithm is that of ``max(level, log_floor) + log_offset``.
    log_floor: float = safe.floor()
    log_offset: float = 0.0
    #: Weights ``(freq, band)`` that gather the magnitudes into bands.
    bank: Tensor | None = None
    #: Whether ``y`` is first scaled, row by row, to fit ``x`` best.
    fit_scale: bool = False
    #: Whether the levels are powers, and not magnitudes.
    use_power: bool = False
    #: How the signals are extended, if not by centring.
    edges: Edges | None = None
    #: Whether only the distance of the logarithms is wanted, so that the other moments may be left at zero.
    only_logs: bool = False


def distance(x: Tensor, y: Tensor, squared: bool) -> Tensor:
    """The distance in each bin."""
    return (x - y).square() if squared else (x - y).abs()


def log_distance(x: Tensor, y: Tensor, resolution: Resolution) -> Tensor:
    """The distance of the logarithms in each bin. A band that is zero on both sides has none."""
    x, y = x.clamp_min(resolution.log_floor), y.clamp_min(resolution.log_floor)
    if resolution.log_offset:
        x, y = x + resolution.log_offset, y + resolution.log_offset
    return distance(x.log(), y.log(), resolution.squared)


def _edges(resolution: Resolution) -> Edges:
    return Edges(resolution.n_fft // 2) if resolution.edges is None else resolution.edges


def frame_counts(lengths: Tensor | None, resolution: Resolution) -> Tensor | None:
    """The frames of each row."""
    return (
        None
        if lengths is None
        else count_each_frames(lengths, resolution.n_fft, resolution.hop_length, _edges(resolution))
    )


def spectrum(signal: Tensor, resolution: Resolution, lengths: Tensor | None = None) -> Tensor:
    """The complex STFT ``(row, freq, frame)`` of ``(row, time)``."""
    return stft(signal, resolution.window, resolution.n_fft, resolution.hop_length, resolution.edges, lengths=lengths)


def magnitudes(bins: Tensor, resolution: Resolution) -> Tensor:
    """The floored magnitudes of a spectrum, or their squares."""
    power = safe.magnitude(bins, 2.0).clamp_min(resolution.power_floor)
    return power if resolution.use_power else power.sqrt()


def level(signal: Tensor, resolution: Resolution, lengths: Tensor | None) -> Tensor:
    """The levels ``(row, bin, frame)`` of ``(row, time)``. Bands may come from their own kernel."""
    if resolution.bank is None:
        levels = magnitudes(spectrum(signal, resolution, lengths), resolution)
        return padded.keep(levels, frame_counts(lengths, resolution))
    analysis = Analysis(*resolution[:2], _edges(resolution), resolution.use_power, resolution.power_floor)
    route = fused_bands if is_served(signal, resolution.window, resolution.bank, analysis) else bands_reference
    return route(signal, resolution.window, resolution.bank, analysis, lengths).mT


def levels(estimate: Tensor, target: Tensor, resolution: Resolution, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """``x`` and ``y``, each ``(row, bin, frame)``. Past a row's length both are zero, and so is every comparison."""
    x, y = level(estimate, resolution, lengths), level(target, resolution, lengths)
    if resolution.fit_scale:
        # Any multiple of y has the same fit. With a peak of 1, its energy is safe to divide by unless y is all zero.
        y = y / y.detach().amax((1, 2), keepdim=True).clamp_min(safe.floor())
        y = y * ((x * y).sum((1, 2), keepdim=True) / y.square().sum((1, 2), keepdim=True).clamp_min(0.5))
    return x, y


def row_means(values: Tensor, n_frames: Tensor | None) -> Tensor:
    """The means of ``(row, bin, frame)``, which is zero past each row's ``n_frames``."""
    return values.mean((1, 2)) if n_frames is None else values.sum((1, 2)) / (values.shape[1] * n_frames)


def moments_reference(
    estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], lengths: Tensor | None = None
) -> Tensor:
    """The moments ``(resolution, row, N_MOMENTS)`` of two signals ``(row, time)``, up to each row's length."""
    moments = []
    for resolution in resolutions:
        (x, y), n_frames = levels(estimate, target, resolution, lengths), frame_counts(lengths, resolution)
        logs = row_means(log_distance(x, y, resolution), n_frames)
        if resolution.only_logs:
            error_power = target_power = error_size = torch.zeros_like(logs)
        else:
            maps = (error := x - y).square(), y.square(), error.abs()
            error_power, target_power, error_size = (row_means(values, n_frames) for values in maps)
        moments.append(torch.stack([error_power, target_power, logs, error_size], -1))
    return torch.stack(moments)
