"""A spectral loss, from two waveforms to its value. No spectrogram is stored: the backward pass computes them again.

A :class:`Resolution` turns the estimate and the target into levels ``x`` and ``y``. The kernels average four *moments*
over each row: ``(x - y)^2``, ``y^2``, the distance ``d`` of the logarithms, and ``abs(x - y)``. Spectral convergence
comes from the first two, pooled over a group of rows; its slopes along those two are the trail.

The moments are symmetric but for ``y^2``, so one backward kernel serves both signals. With ``a`` the signal's own
level, ``b`` the other's and ``g`` the gradient of the four moments, the gradient of ``a`` is

    2 g0 (a - b)  +  2 g1 a (for the target only)  +  g2 d'(ln A - ln B) / A  +  g3 sign(a - b),

divided by the number of levels in the row. ``A`` and ``B`` are the levels as the logarithm takes them. Where a floor
holds, what passes through it is zero. From there on it is the gradient of ``bands``.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.framing import Framing
from sonograd._core.graphs import replaced
from sonograd._ops.bands import Level, bands, has_kernel, no_cleaning
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Call, Job, fused
from sonograd._runtime.layout import count_work

N_MOMENTS = 4

#: The least mean square of a target under spectral convergence. With less, the ratio's gradient could overflow.
_LEAST_TARGET_POWER = 1e-20

#: On CUDA, a block keeps the bands of its frames in shared memory, where there is room for no more than these.
MOST_BANDS = 2048


class Distances(NamedTuple):
    """How two levels are compared, and the weights of the two comparisons. One that has no weight is left out."""

    #: The logarithm is that of ``max(level, log_floor) + log_offset``.
    log_floor: float = safe.floor()
    log_offset: float = 0.0
    #: Whether the difference of the logarithms, or of the levels themselves, is squared; or else its size is taken.
    log_squared: bool = False
    lin_squared: bool = False
    w_log: float = 1.0
    w_lin: float = 0.0


class Resolution(NamedTuple):
    """One way of looking at the two signals."""

    window: Tensor
    #: Weights ``(bin, band)`` that gather the levels into bands.
    bank: Tensor | None
    framing: Framing
    #: Its floor is at least ``safe.floor()``.
    level: Level
    distances: Distances
    #: Whether ``y`` is first scaled, row by row, to fit ``x`` best.
    fit_scale: bool = False


class Pooling(NamedTuple):
    """What is made of the rows."""

    #: The weight of spectral convergence, and the least root mean square of the target under it.
    w_sc: float = 0.0
    sc_floor: float = 0.0
    #: How many neighbouring rows share one spectral convergence.
    group: int = 1
    #: Whether the result is one number: the terms of all resolutions added up, and averaged over the rows.
    is_total: bool = False


def least_target_power(sc_floor: float) -> float:
    """The floor under the mean square of the target."""
    return max(sc_floor**2, _LEAST_TARGET_POWER)


def convergence(error_power: Tensor, target_power: Tensor, sc_floor: float = 0.0) -> Tensor:
    """Spectral convergence, from the mean squares of the error and of the target."""
    return safe.power(error_power, 0.5) * target_power.clamp_min(least_target_power(sc_floor)).rsqrt()


def distance(x: Tensor, y: Tensor, squared: bool) -> Tensor:
    """The distance in each bin."""
    return (x - y).square() if squared else (x - y).abs()


def log_distance(x: Tensor, y: Tensor, distances: Distances) -> Tensor:
    """The distance of the logarithms in each bin. A band that is zero on both sides has none."""
    x, y = x.clamp_min(distances.log_floor), y.clamp_min(distances.log_floor)
    if distances.log_offset:
        x, y = x + distances.log_offset, y + distances.log_offset
    return distance(x.log(), y.log(), distances.log_squared)


def levels(estimate: Tensor, target: Tensor, lengths: Tensor | None, resolution: Resolution) -> tuple[Tensor, Tensor]:
    """``x`` and ``y``, each ``(row, frame, bin)``. Past a row's length both are zero, and so is every comparison."""
    window, bank, framing, level = resolution.window, resolution.bank, resolution.framing, resolution.level
    x, y = (bands(signal, window, bank, lengths, framing, level, no_cleaning()) for signal in (estimate, target))
    if resolution.fit_scale:
        # Any multiple of y has the same fit. With a peak of 1, its energy is safe to divide by unless y is all zero.
        y = y / y.detach().amax((1, 2), keepdim=True).clamp_min(safe.floor())
        y = y * ((x * y).sum((1, 2), keepdim=True) / y.square().sum((1, 2), keepdim=True).clamp_min(0.5))
    return x, y


def row_means(values: Tensor, n_frames: Tensor | None) -> Tensor:
    """The means of ``(row, frame, bin)``, which is zero past each row's ``n_frames``."""
    return values.mean((1, 2)) if n_frames is None else values.sum((1, 2)) / (values.shape[2] * n_frames)


def pooled(values: Tensor, group: int) -> Tensor:
    """Each of ``(..., row)`` replaced by the mean of its group."""
    groups = torch.unflatten(values, -1, (values.shape[-1] // group, group))
    return groups.mean(-1, keepdim=True).expand_as(groups).flatten(-2)


def upstream_of_rows(upstream: Tensor, pooling: Pooling) -> Tensor:
    """For the kernels: the gradient of the terms, where each row has an equal share in that of its group."""
    if pooling.is_total or pooling.group == 1:
        return upstream
    return torch.cat([pooled(upstream[..., 0], pooling.group)[..., None], upstream[..., 1:]], -1)


def _terms(
    estimate: Tensor, target: Tensor, lengths: Tensor | None, resolution: Resolution, pooling: Pooling
) -> Tensor:
    (x, y), distances = levels(estimate, target, lengths, resolution), resolution.distances
    n_frames = padded.frame_counts(lengths, resolution.framing)
    sc = logs = lins = x.new_zeros(x.shape[0])
    if pooling.w_sc:
        error_power, target_power = (
            pooled(row_means(values.square(), n_frames), pooling.group) for values in (x - y, y)
        )
        sc = pooling.w_sc * convergence(error_power, target_power, pooling.sc_floor)
    if distances.w_log:
        logs = distances.w_log * row_means(log_distance(x, y, distances), n_frames)
    if distances.w_lin:
        lins = distances.w_lin * row_means(distance(x, y, distances.lin_squared), n_frames)
    return torch.stack([sc, logs, lins], -1)[None]


def _job(call: Call) -> Job | None:
    work, variants = 0, []
    for window, bank, framing, level, _, fit_scale in call.resolutions:
        is_narrow = bank is None or bank.shape[-1] <= min(framing.size, MOST_BANDS)
        if fit_scale or not (is_narrow and has_kernel(call.estimate, window, bank, framing, level, framing.size)):
            return None
        work += 2 * count_work(call.estimate, framing, framing.size)
        variants.append((framing.size, int(bank is not None)))
    return Job(work, variants)


def _sample(draw: Draw, n_fft: int = 1024, has_bank: int = 0) -> tuple[Any, ...]:
    (estimate, window, framing), bank = draw.frames(n_fft), draw.bank(n_fft) if has_bank else None
    # The offsets keep the logarithms from magnifying rounding. Each row of the target is half or twice the estimate's,
    # which keeps the distances that are not squared away from their kinks.
    target = estimate * (0.5 + 1.5 * (torch.arange(draw.n_rows, dtype=draw.dtype, device="cpu")[:, None] % 2))
    squared, plain = Distances(0.1, float(n_fft), True, True, 1.0, 1e-3 / n_fft**2), Distances(0.1, 1.0, w_lin=0.1)
    smooth = Resolution(window, bank, framing, Level(2.0, safe.floor(), 1.0), squared)
    kinked = Resolution(window, bank, framing, Level(1.0, safe.floor()), plain)
    pooling = draw.one_of(Pooling(1.0, 0.0, 1, False), Pooling(1.0, 0.0, draw.n_rows, True))
    return estimate, target, draw.any_lengths(estimate.shape[1]), [smooth, kinked], pooling


@fused(
    job=_job,
    shape=lambda call: () if call.pooling.is_total else (len(call.resolutions), call.estimate.shape[0], 3),
    trail=lambda call: (len(call.resolutions), call.estimate.shape[0], 2),
    n_gradients=2,
    sample=_sample,
    revision=2,
)
def stft_loss(
    estimate: Tensor, target: Tensor, lengths: Tensor | None, resolutions: list[Resolution], pooling: Pooling
) -> Tensor:
    """The weighted terms ``(resolution, row, 3)`` of two signals ``(row, time)``, or their total.

    The terms are spectral convergence, and the mean distances of the logarithms and of the levels. Every row must have
    a frame within its length.
    """
    if len(resolutions) == 1:
        terms = _terms(estimate, target, lengths, resolutions[0], pooling)
    else:  # one at a time, so that a resolution which no kernel supports does not hold the others back
        apart = replaced(pooling, is_total=False)
        terms = torch.cat([stft_loss(estimate, target, lengths, [resolution], apart) for resolution in resolutions])
    return terms.sum() / max(estimate.shape[0], 1) if pooling.is_total else terms
