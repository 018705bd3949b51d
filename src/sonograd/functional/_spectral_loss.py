"""From two waveforms to a spectral loss, or to its terms.

The operation ``stft_loss`` gives three terms for each row, or at once the usual total. Here are the other reductions,
the term of the phases, and weights that are learned. A *group* is the rows that share one spectral convergence: the
whole batch, or each item.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.checks import check_framing, check_window
from sonograd._core.framing import Framing, count_frames
from sonograd._core.graphs import replaced
from sonograd._ops.bands import Level, bands, no_cleaning
from sonograd._ops.stft import stft
from sonograd._ops.stft_loss import (
    Distances,
    Pooling,
    Resolution,
    convergence,
    distance,
    levels,
    log_distance,
    pooled,
    row_means,
    stft_loss,
)
from sonograd.functional._pairs import Signals

__all__ = ["Resolution", "convergence", "distance"]

#: The terms, in the order that they have everywhere: spectral convergence, the two magnitude distances, and phase.
TERMS = ("sc", "log_mag", "lin_mag", "phs")

#: Unweighted terms by name, each with the resolutions along its first axis. Those without weight are left out.
Terms: TypeAlias = dict[str, Tensor]


class Objective(NamedTuple):
    """What is made of the terms."""

    #: In the order of ``TERMS``. One that is learned is a tensor.
    weights: tuple[float, ...]
    reduction: str = "mean"
    per_item: bool = False
    wrap_phase: bool = False
    #: The least root mean square of the target, under spectral convergence.
    sc_floor: float = 0.0

    def matches(self, other: "Objective") -> bool:
        """Whether both are the same. Two weights that are learned apart are not, whatever their values."""
        pairs = zip(self.weights, other.weights, strict=True)
        return [*self][1:] == [*other][1:] and all(
            a is b if isinstance(a, Tensor) or isinstance(b, Tensor) else a == b for a, b in pairs
        )


def mean(x: Tensor, dim: int) -> Tensor:
    """The mean along ``dim``. That of nothing is zero, so that an empty batch leaves a model alone."""
    return padded.mean(x, None, dim).squeeze(dim)


def group_shape(leading: Sequence[int], per_item: bool) -> tuple[int, int]:
    """How many groups these leading axes make, and how many rows each has."""
    return (leading[0], math.prod(leading[1:])) if per_item and leading else (1, math.prod(leading))


def resolve(
    window: Tensor,
    bank: Tensor | None,
    framing: Framing,
    power: float,
    floor: float,
    fit_scale: bool = False,
    **distances: Any,
) -> Resolution:
    """A checked resolution, whose levels are ``max(abs(X) ** 2, floor) ** (power / 2)``; see also ``Distances``."""
    check_window(window, window.numel())
    check_framing(framing.size, framing.hop, window.shape[0])
    n_bins = framing.size // 2 + 1
    if bank is not None and (bank.dim() != 2 or bank.shape[0] != n_bins):
        raise ValueError(
            f"the filter bank must have {n_bins} bins for n_fft={framing.size}, but got {list(bank.shape)}"
        )
    return Resolution(window, bank, framing, Level(power, max(floor, safe.floor())), Distances(**distances), fit_scale)


def find_levels(signal: Tensor, resolution: Resolution, lengths: Tensor | None = None) -> Tensor:
    """What a resolution makes of ``(..., time)``, as ``(..., bin, frame)``."""
    window, bank, framing, level = resolution.window, resolution.bank, resolution.framing, resolution.level
    return bands(signal, window, bank, lengths, framing, level, no_cleaning()).transpose(-1, -2)


def find_phases(signal: Tensor, resolution: Resolution, lengths: Tensor | None = None) -> Tensor:
    """The same for the phases of the bins."""
    return safe.angle(stft(signal, resolution.window, lengths, resolution.framing)).mT


def map_means(values: Tensor, resolution: Resolution, lengths: Tensor | None) -> Tensor:
    """The mean of each row of ``(row, bin, frame)``, which is zero past the row's own frames."""
    return row_means(values.mT, padded.frame_counts(lengths, resolution.framing))


def are_numbers(weights: Sequence[float]) -> bool:
    """Whether the operation can apply these weights itself. Without any, its result would not be in the graph."""
    return not any(isinstance(weight, Tensor) for weight in weights) and any(weight != 0 for weight in weights)


def weighted(resolution: Resolution, w_log: float, w_lin: float) -> Resolution:
    """The resolution with these weights on its two distances."""
    return replaced(resolution, distances=replaced(resolution.distances, w_log=float(w_log), w_lin=float(w_lin)))


def row_terms(
    signals: Signals, resolutions: list[Resolution], w_sc: float = 0.0, sc_floor: float = 0.0, group: int = 1
) -> Tensor:
    """The three terms ``(resolution, row, 3)``, under the resolutions' own weights."""
    pooling = Pooling(float(w_sc), float(sc_floor), group, False)
    return stft_loss(signals.estimate, signals.target, signals.lengths, resolutions, pooling)


def total(
    signals: Signals, resolutions: list[Resolution], w_sc: float = 0.0, sc_floor: float = 0.0, group: int = 1
) -> Tensor:
    """The sum of those, averaged over the rows."""
    pooling = Pooling(float(w_sc), float(sc_floor), group, True)
    return stft_loss(signals.estimate, signals.target, signals.lengths, resolutions, pooling)


def _group(signals: Signals, objective: Objective) -> int:
    return max(group_shape(signals.leading, objective.per_item or signals.lengths is not None)[1], 1)


def _phase_error(signals: Signals, resolution: Resolution, wrap: bool) -> Tensor:
    x, y = (find_phases(each, resolution, signals.lengths) for each in (signals.estimate, signals.target))
    error = (x - y + math.pi) % math.tau - math.pi if wrap else x - y
    return map_means(error.square(), resolution, signals.lengths)


def _of_rows(signals: Signals, resolutions: list[Resolution], objective: Objective, group: int) -> Terms:
    """The terms ``(resolution, row)``."""
    # With no weight at all the first term stays, so that the loss is a zero that can be back-propagated.
    weights = zip(TERMS, objective.weights, strict=True)
    names = [name for name, weight in weights if isinstance(weight, Tensor) or weight] or ["sc"]
    resolutions = [weighted(each, "log_mag" in names, "lin_mag" in names) for each in resolutions]
    sc, logs, lins = row_terms(signals, resolutions, "sc" in names, objective.sc_floor, group).unbind(-1)
    terms = {"sc": sc, "log_mag": logs, "lin_mag": lins}
    if "phs" in names:
        terms["phs"] = torch.stack([_phase_error(signals, each, objective.wrap_phase) for each in resolutions])
    return {name: terms[name] for name in names}


def _count_levels(signals: Signals, resolution: Resolution) -> Tensor | int:
    n_bins = resolution.framing.size // 2 + 1 if resolution.bank is None else resolution.bank.shape[1]
    n_frames = padded.frame_counts(signals.lengths, resolution.framing)
    return n_bins * (count_frames(signals.estimate.shape[1], resolution.framing) if n_frames is None else n_frames)


def _maps(signals: Signals, resolution: Resolution, objective: Objective) -> Terms:
    """The distances ``(1, row, bin, frame)``, and the other terms in shapes that broadcast to that."""
    group = _group(signals, objective)
    x, y = (each.mT for each in levels(signals.estimate, signals.target, signals.lengths, resolution))
    terms = _of_rows(signals, [resolution], objective, group)
    for name, term in terms.items():
        if name == "log_mag":
            terms[name] = log_distance(x, y, resolution.distances)[None]
        elif name == "lin_mag":
            terms[name] = distance(x, y, resolution.distances.lin_squared)[None]
        elif signals.lengths is not None:
            is_frame = padded.keep(torch.ones_like(x[:, :1]), padded.frame_counts(signals.lengths, resolution.framing))
            terms[name] = pooled(term, group)[..., None, None] * is_frame
        else:
            terms[name] = pooled(term, group)[..., None, None] if objective.per_item else mean(term, 1)
    return terms


def find_terms(signals: Signals, resolutions: list[Resolution], objective: Objective, as_map: bool = False) -> Terms:
    """The terms under the objective's reduction.

    Under ``"none"`` they are those of each row alone, except that spectral convergence is its item's if the objective
    is ``per_item``; or for a single resolution they can be had ``as_map``.
    """
    group = _group(signals, objective)
    if objective.reduction == "none" and as_map:
        return _maps(signals, resolutions[0], objective)
    if objective.reduction == "none":
        terms = _of_rows(
            signals, resolutions, objective, group if objective.per_item or signals.lengths is not None else 1
        )
        return {name: term.reshape(len(resolutions), *signals.leading) for name, term in terms.items()}
    terms = _of_rows(signals, resolutions, objective, group)
    if objective.reduction == "mean":
        return {name: mean(term, 1) for name, term in terms.items()}

    # As in auraloss, a sum runs over the bins of the two distances; a group's other terms count once.
    def summed(term: Tensor) -> Tensor:
        return torch.stack([(term[i] * _count_levels(signals, each)).sum() for i, each in enumerate(resolutions)])

    return {name: summed(term) if name.endswith("mag") else term.sum(1) / group for name, term in terms.items()}


def mean_loss(
    signals: Signals, resolutions: list[Resolution], objective: Objective, as_map: bool, wants_terms: bool
) -> tuple[Tensor, Terms]:
    """The mean over the resolutions of the weighted sum of the terms; and those, which may be missing unless wanted."""
    w_sc, w_log, w_lin, w_phs = objective.weights
    if objective.reduction == "mean" and not wants_terms and are_numbers(objective.weights) and not w_phs:
        count = len(resolutions)
        resolutions = [weighted(each, w_log / count, w_lin / count) for each in resolutions]
        return total(signals, resolutions, w_sc / count, objective.sc_floor, _group(signals, objective)), {}
    terms = find_terms(signals, resolutions, objective, as_map)
    first, *rest = (objective.weights[TERMS.index(name)] * term for name, term in terms.items())
    return sum(rest, first).mean(0), terms


def relative_loss(signals: Signals, resolutions: list[Resolution], objective: Objective) -> Tensor:
    """The sum over the resolutions of the *square* of spectral convergence, and the distance of the logarithms."""
    terms = row_terms(signals, resolutions, 1.0, objective.sc_floor, _group(signals, objective))
    return mean((terms[..., 0].square() + terms[..., 1]).sum(0), 0)
