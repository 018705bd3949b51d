"""From two waveforms to the terms of a spectral loss.

The heavy part is :func:`sonograd._kernels.stft_loss.moments`. Here the rows of its result are pooled into *groups*:
the whole batch, or each item. A group has terms of its own, and the reduction then runs over the groups.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.stft import count_frames
from sonograd._kernels.stft_loss import moments
from sonograd._kernels.stft_loss.reference import (
    ERROR_POWER,
    ERROR_SIZE,
    LOG_DISTANCE,
    Resolution,
    distance,
    frame_counts,
    levels,
    log_distance,
    row_means,
    spectrum,
)
from sonograd.losses._arguments import Signals, mean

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
    reduction: str = "mean"
    per_item: bool = False
    wrap_phase: bool = False
    #: Whether the distance of the magnitudes themselves is squared.
    squared: bool = False
    #: The least root mean square of the target, under spectral convergence.
    sc_floor: float = 0.0

    def weight(self, term: str) -> float:
        """The weight of one of ``TERMS``."""
        return self.weights[TERMS.index(term)]


def group_shape(leading: Sequence[int], per_item: bool) -> tuple[int, int]:
    """How many groups these leading axes make, and how many rows each has."""
    return (leading[0], math.prod(leading[1:])) if per_item and leading else (1, math.prod(leading))


def convergence(error_power: Tensor, target_power: Tensor, floor: float = 0.0) -> Tensor:
    """Spectral convergence, from the mean squares of the error and of the target."""
    return safe.power(error_power, 0.5) * target_power.clamp_min(max(floor**2, _LEAST_TARGET_POWER)).rsqrt()


def _is_per_item(signals: Signals, objective: Objective) -> bool:
    return objective.per_item or signals.lengths is not None


def _phase_error(signals: Signals, resolution: Resolution, wrap: bool) -> Tensor:
    x, y = (safe.angle(spectrum(each, resolution, signals.lengths)) for each in signals[:2])
    error = (x - y + math.pi) % math.tau - math.pi if wrap else x - y
    return row_means(error.square(), frame_counts(signals.lengths, resolution))


def _row_statistics(signals: Signals, resolutions: Sequence[Resolution], objective: Objective) -> Tensor:
    """The moments ``(resolution, row, moment)``, followed by the mean squared error of phase if that has a weight."""
    statistics = moments(signals.estimate, signals.target, resolutions, signals.lengths)
    if not objective.weight("phs"):
        return statistics
    phase = torch.stack([_phase_error(signals, each, objective.wrap_phase) for each in resolutions])
    return torch.cat([statistics, phase[..., None]], -1)


def _summed_distances(statistics: Tensor, signals: Signals, resolution: Resolution, squared: bool) -> Tensor:
    """The two distances of each row as sums over its bins, ``(row, 2)``."""
    n_bins = resolution.n_fft // 2 + 1 if resolution.bank is None else resolution.bank.shape[1]
    n_frames = frame_counts(signals.lengths, resolution)
    count = count_frames(signals.estimate.shape[1], *resolution[:2]) if n_frames is None else n_frames[:, None]
    return torch.stack([statistics[:, LOG_DISTANCE], statistics[:, ERROR_POWER if squared else ERROR_SIZE]], 1) * (
        n_bins * count
    )


def _pooled(statistics: Tensor, groups: tuple[int, int]) -> Tensor:
    return mean(statistics.unflatten(1, groups), 2)


def _pooled_in_place(statistics: Tensor, groups: tuple[int, int]) -> Tensor:
    """Each row's statistics replaced by those of its group."""
    return _pooled(statistics, groups)[:, :, None].expand(-1, -1, groups[1], -1).flatten(1, 2)


def _terms(statistics: Tensor, objective: Objective) -> Terms:
    error_power, target_power, log_mag, error_size, *phase = statistics.unbind(-1)
    others = zip(TERMS[1:], [log_mag, error_power if objective.squared else error_size, *phase], strict=False)
    terms = {name: term for name, term in others if objective.weight(name)}
    # With no weight at all the first term stays, so that the loss is a zero that can be back-propagated.
    if objective.weight("sc") or not terms:
        return {"sc": convergence(error_power, target_power, objective.sc_floor)} | terms
    return terms


def _with_distances(terms: Terms, log_mag: Tensor, lin_mag: Tensor) -> Terms:
    return {name: {"log_mag": log_mag, "lin_mag": lin_mag}.get(name, term) for name, term in terms.items()}


def reduced_terms(signals: Signals, resolutions: Sequence[Resolution], objective: Objective) -> Terms:
    """The terms under the reduction ``"mean"`` or ``"sum"``, each of the shape ``(resolution,)``."""
    statistics = _row_statistics(signals, resolutions, objective)
    terms = _terms(_pooled(statistics, group_shape(signals.leading, _is_per_item(signals, objective))), objective)
    if objective.reduction == "mean":
        return {name: mean(term, 1) for name, term in terms.items()}

    # As in auraloss, a sum runs over the bins of the two distances; a group's other terms count once.
    sums = [_summed_distances(statistics[i], signals, each, objective.squared) for i, each in enumerate(resolutions)]
    return _with_distances({name: term.sum(1) for name, term in terms.items()}, *torch.stack(sums).sum(1).unbind(1))


def row_terms(signals: Signals, resolutions: Sequence[Resolution], objective: Objective) -> Terms:
    """The terms of each row alone, ``(resolution, ...)``. Under ``per_item``, convergence is that of the row's item."""
    statistics = _row_statistics(signals, resolutions, objective)
    terms = _terms(statistics, objective)
    if "sc" in terms and _is_per_item(signals, objective):
        terms["sc"] = _terms(_pooled_in_place(statistics, group_shape(signals.leading, True)), objective)["sc"]
    return {name: term.reshape(len(resolutions), *signals.leading) for name, term in terms.items()}


def map_terms(signals: Signals, resolutions: Sequence[Resolution], objective: Objective) -> Terms:
    """The terms of a single resolution: the distances ``(1, row, bin, frame)``, and the others to broadcast to that."""
    (resolution,), per_item = resolutions, _is_per_item(signals, objective)
    statistics, groups = _row_statistics(signals, resolutions, objective), group_shape(signals.leading, per_item)
    x, y = levels(signals.estimate, signals.target, resolution, signals.lengths)
    if per_item:
        terms = _terms(_pooled_in_place(statistics, groups)[:, :, None, None], objective)
    else:
        terms = _terms(_pooled(statistics, groups)[:, 0], objective)
    if signals.lengths is not None:
        is_frame = padded.keep(torch.ones_like(x[:, :1]), frame_counts(signals.lengths, resolution))
        terms = {name: term * is_frame for name, term in terms.items()}
    return _with_distances(terms, log_distance(x, y, resolution)[None], distance(x, y, objective.squared)[None])
