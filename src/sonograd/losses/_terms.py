"""From two waveforms to the terms of a spectral loss.

The heavy part is :func:`sonograd._kernels.stft_loss.moments`. Here the rows of its result are pooled into *groups*:
the whole batch, or each item. A group has terms of its own, and the reduction then runs over the groups.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from sonograd._core import safe
from sonograd._core.checks import check_alike, check_choice, check_waveform
from sonograd._core.framing import as_rows
from sonograd._core.precision import working_dtype
from sonograd._core.stft import check_length, count_frames
from sonograd._kernels.stft_loss import moments
from sonograd._kernels.stft_loss.reference import Resolution, distance, levels, log_distance, spectrum

#: The least mean square of a target under spectral convergence. With less, the ratio's gradient could overflow.
_LEAST_TARGET_POWER = 1e-20

#: The terms, in the order that they have everywhere: spectral convergence, the two magnitude distances, and phase.
TERMS = ("sc", "log_mag", "lin_mag", "phs")

#: Unweighted terms by name. Those without weight are left out.
Terms: TypeAlias = dict[str, Tensor]


class Objective(NamedTuple):
    """What is made of the moments."""

    #: In the order of ``TERMS``.
    weights: tuple[float, ...]
    reduction: str
    per_item: bool
    wrap_phase: bool

    def weight(self, term: str) -> float:
        """The weight of one of ``TERMS``."""
        return self.weights[TERMS.index(term)]


def check_reduction(reduction: str) -> None:
    """Require one of PyTorch's reductions."""
    check_choice("reduction", reduction, ["mean", "sum", "none"])


def check_distance(name: str, distance: str) -> None:
    """Require absolute or squared differences."""
    check_choice(name, distance, ["L1", "L2"])


def widened(name: str, x: Tensor, other_name: str, other: Tensor) -> tuple[Tensor, Tensor]:
    """The two arguments of a loss, checked and in one working precision."""
    check_alike(name, x, other_name, other)
    dtype = working_dtype(torch.promote_types(x.dtype, other.dtype))
    return x.to(dtype), other.to(dtype)


def waveforms(name: str, x: Tensor, other_name: str, other: Tensor) -> tuple[Tensor, Tensor]:
    """Like :func:`widened`, for a loss on waveforms."""
    check_waveform(name, x)
    check_waveform(other_name, other)
    check_length(name, x.shape[-1], 1)
    return widened(name, x, other_name, other)


def mean(x: Tensor, dim: int) -> Tensor:
    """The mean along ``dim``. That of nothing is zero, so that an empty batch leaves a model alone."""
    return x.mean(dim) if x.shape[dim] > 0 else x.sum(dim)


def group_shape(leading: Sequence[int], per_item: bool) -> tuple[int, int]:
    """How many groups these leading axes make, and how many rows each has."""
    return (leading[0], math.prod(leading[1:])) if per_item and leading else (1, math.prod(leading))


def convergence(error_power: Tensor, target_power: Tensor) -> Tensor:
    """Spectral convergence, from the mean squares of the error and of the target."""
    return safe.power(error_power, 0.5) * target_power.clamp_min(_LEAST_TARGET_POWER).rsqrt()


def _phase_error(estimate: Tensor, target: Tensor, resolution: Resolution, wrap: bool) -> Tensor:
    error = safe.angle(spectrum(estimate, resolution)) - safe.angle(spectrum(target, resolution))
    if wrap:
        error = (error + math.pi) % math.tau - math.pi
    return error.square().mean((1, 2))


def _count_levels(resolution: Resolution, length: int) -> int:
    n_bins = resolution.n_fft // 2 + 1 if resolution.bank is None else resolution.bank.shape[1]
    return n_bins * count_frames(length, resolution.n_fft, resolution.hop_length)


def _row_statistics(
    estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], objective: Objective
) -> Tensor:
    """The moments ``(resolution, row, moment)``, followed by the mean squared error of phase if that has a weight."""
    estimate, target = as_rows(estimate), as_rows(target)
    statistics = moments(estimate, target, resolutions)
    if not objective.weight("phs"):
        return statistics
    phase = torch.stack([_phase_error(estimate, target, each, objective.wrap_phase) for each in resolutions])
    return torch.cat([statistics, phase[..., None]], -1)


def _pooled(statistics: Tensor, groups: tuple[int, int]) -> Tensor:
    return mean(statistics.unflatten(1, groups), 2)


def _pooled_in_place(statistics: Tensor, groups: tuple[int, int]) -> Tensor:
    """Each row's statistics replaced by those of its group."""
    return _pooled(statistics, groups)[:, :, None].expand(-1, -1, groups[1], -1).flatten(1, 2)


def _weighted_only(error_power: Tensor, target_power: Tensor, others: Sequence[Tensor], objective: Objective) -> Terms:
    # With no weight at all the first term stays, so that the loss is a zero that can be back-propagated.
    first = (
        {"sc": convergence(error_power, target_power)} if objective.weight("sc") or not any(objective.weights) else {}
    )
    return first | {name: term for name, term in zip(TERMS[1:], others, strict=False) if objective.weight(name)}


def reduced_terms(estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], objective: Objective) -> Terms:
    """The terms under the reduction ``"mean"`` or ``"sum"``, each of the shape ``(resolution,)``."""
    groups = group_shape(estimate.shape[:-1], objective.per_item)
    statistics = _pooled(_row_statistics(estimate, target, resolutions, objective), groups)
    error_power, target_power, *others = statistics.unbind(-1)
    terms = _weighted_only(error_power, target_power, others, objective)
    if objective.reduction == "mean":
        return {name: mean(term, 1) for name, term in terms.items()}

    # As in auraloss, a sum runs over the bins of the two distances; a group's other terms count once.
    counts = [groups[1] * _count_levels(resolution, estimate.shape[-1]) for resolution in resolutions]
    sums = {name: term.sum(1) for name, term in terms.items()}
    for name in ("log_mag", "lin_mag"):
        if name in sums:
            sums[name] = torch.stack([sums[name][i] * count for i, count in enumerate(counts)])
    return sums


def row_terms(estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], objective: Objective) -> Terms:
    """The terms of each row alone, ``(resolution, ...)``. Under ``per_item``, convergence is that of the row's item."""
    leading = estimate.shape[:-1]
    statistics = _row_statistics(estimate, target, resolutions, objective)
    powers = _pooled_in_place(statistics, group_shape(leading, True)) if objective.per_item else statistics
    terms = _weighted_only(powers[..., 0], powers[..., 1], statistics.unbind(-1)[2:], objective)
    return {name: term.reshape(len(resolutions), *leading) for name, term in terms.items()}


def map_terms(estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], objective: Objective) -> Terms:
    """The terms of a single resolution: the distances ``(1, row, bin, frame)``, and the others to broadcast to that."""
    (resolution,) = resolutions
    groups = group_shape(estimate.shape[:-1], objective.per_item)
    statistics = _row_statistics(estimate, target, resolutions, objective)
    if objective.per_item:
        statistics = _pooled_in_place(statistics, groups)[:, :, None, None]
    else:
        statistics = _pooled(statistics, groups)[:, 0]
    error_power, target_power, _, _, *phase = statistics.unbind(-1)
    x, y = levels(as_rows(estimate), as_rows(target), resolution)
    maps = [log_distance(x, y, resolution.squared)[None], distance(x, y, resolution.squared)[None]]
    return _weighted_only(error_power, target_power, maps + phase, objective)
