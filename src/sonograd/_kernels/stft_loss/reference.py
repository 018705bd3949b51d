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

from sonograd._core import safe
from sonograd._core.precision import matmul
from sonograd._core.stft import stft

#: Along the last axis of the moments: ``(x - y)^2``, ``y^2``, the distance of ``ln x`` from ``ln y``, and that of
#: ``x`` from ``y``.
N_MOMENTS = 4


class Resolution(NamedTuple):
    """One way of looking at the two signals: a centred STFT, and how its levels are formed and compared."""

    n_fft: int
    hop_length: int
    window: Tensor
    #: The least power of a bin. It is at least ``safe.floor()``.
    power_floor: float
    #: Whether a distance is the square of a difference, or its absolute value.
    squared: bool
    #: Weights ``(freq, band)`` that gather the magnitudes into bands.
    bank: Tensor | None = None
    #: Whether ``y`` is first scaled, row by row, to fit ``x`` best.
    fit_scale: bool = False


def distance(x: Tensor, y: Tensor, squared: bool) -> Tensor:
    """The distance in each bin."""
    return (x - y).square() if squared else (x - y).abs()


def log_distance(x: Tensor, y: Tensor, squared: bool) -> Tensor:
    """The distance of the logarithms in each bin. A band that is zero on both sides has none."""
    return distance(safe.log(x), safe.log(y), squared)


def spectrum(signal: Tensor, resolution: Resolution) -> Tensor:
    """The complex STFT ``(row, freq, frame)`` of ``(row, time)``."""
    return stft(signal, resolution.window, resolution.n_fft, resolution.hop_length)


def magnitudes(bins: Tensor, resolution: Resolution) -> Tensor:
    """The floored magnitudes of a spectrum."""
    return safe.magnitude(bins, 2.0).clamp_min(resolution.power_floor).sqrt()


def _level(signal: Tensor, resolution: Resolution) -> Tensor:
    level = magnitudes(spectrum(signal, resolution), resolution)
    return level if resolution.bank is None else matmul(level.mT, resolution.bank).mT


def levels(estimate: Tensor, target: Tensor, resolution: Resolution) -> tuple[Tensor, Tensor]:
    """``x`` and ``y``, each ``(row, bin, frame)``."""
    x, y = _level(estimate, resolution), _level(target, resolution)
    if resolution.fit_scale:
        # Any multiple of y has the same fit. With a peak of 1, its energy is safe to divide by unless y is all zero.
        y = y / y.detach().amax((1, 2), keepdim=True).clamp_min(safe.floor())
        y = y * ((x * y).sum((1, 2), keepdim=True) / y.square().sum((1, 2), keepdim=True).clamp_min(0.5))
    return x, y


def moments_reference(estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution]) -> Tensor:
    """The moments ``(resolution, row, N_MOMENTS)`` of two signals ``(row, time)``."""
    moments = []
    for resolution in resolutions:
        x, y = levels(estimate, target, resolution)
        maps = (x - y).square(), y.square(), log_distance(x, y, resolution.squared), distance(x, y, resolution.squared)
        moments.append(torch.stack([values.mean((1, 2)) for values in maps], -1))
    return torch.stack(moments)
