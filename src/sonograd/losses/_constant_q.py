"""A spectral loss whose bins are evenly spaced in pitch."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from sonograd._core import padded, safe
from sonograd._core.buffers import TableModule
from sonograd._core.checks import check_integer, check_non_negative, check_trainable
from sonograd._core.tables import loss_tables
from sonograd._design.constant_q import C1, Plan, count_most_bins, design_constant_q, plan_constant_q
from sonograd.functional._constant_q import find_bins, framing_of
from sonograd.functional._pairs import waveforms
from sonograd.losses._arguments import check_reduction, for_each, one_each, reduced


class _Resolution(TableModule):
    filters: Tensor

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan = plan
        self._register_table("filters", design_constant_q(plan, torch.device("cpu")), persistent=False)


class MultiResolutionCQTLoss(nn.Module):
    """The mean, over several resolutions, of distances between constant-Q transforms and between their logarithms.

    With ``X`` and ``Y`` the magnitudes of :func:`sonograd.functional.cqt` for the estimate and the target, and
    ``f(X) = ln(max(X, log_floor))``, each resolution gives::

        w_log_mag * mean(abs(f(X) - f(Y))) + w_lin_mag * mean(abs(X - Y))

    Every octave weighs the same, so the pitch of low notes counts far more than in :class:`MultiResolutionSTFTLoss`.
    A magnitude below ``log_floor`` passes no gradient through the logarithm. No item depends on another.

    Where an argument says "each", it takes one value for all resolutions, or a sequence with one for each.

    Args:
        sample_rate: Samples per second.
        bins_per_octave: One number for each resolution.
        hop_sizes: Samples from one frame to the next, for each. A window at the Nyquist frequency has about ``3 *
            bins_per_octave`` samples, and a hop that is longer would hide some from the top bins. The default is ``8 *
            bins_per_octave // 3``.
        f_min: The frequency of the lowest bin of each, in Hz; by default the note C1.
        n_bins: The bins of each; by default all up to the Nyquist frequency.
        gamma: Hz to add to the bandwidths of each, which shortens the windows of the low bins.
        w_log_mag: The weight of the logarithms.
        w_lin_mag: The weight of the magnitudes themselves.
        log_floor: See above. It counts as at least 1e-30.
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> target = torch.randn(4, 1, 8000)
        >>> MultiResolutionCQTLoss(16000, w_lin_mag=0)(2 * target, target).round(decimals=3)
        tensor(0.6930)
    """

    def __init__(
        self,
        sample_rate: float,
        bins_per_octave: Sequence[int] = (12, 24, 48),
        *,
        hop_sizes: int | Sequence[int] | None = None,
        f_min: float | Sequence[float] = C1,
        n_bins: int | Sequence[int | None] | None = None,
        gamma: float | Sequence[float] = 0.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 1.0,
        log_floor: float = 1e-5,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        check_trainable("w_log_mag", w_log_mag)
        check_trainable("w_lin_mag", w_lin_mag)
        check_non_negative("log_floor", log_floor, "factor")
        check_reduction(reduction)
        self.sample_rate, self.w_log_mag, self.w_lin_mag = sample_rate, w_log_mag, w_lin_mag
        self.log_floor, self.reduction = log_floor, reduction

        self.resolutions, sizes = nn.ModuleList(), one_each("bins_per_octave", bins_per_octave)
        settings = {"hop_sizes": hop_sizes, "f_min": f_min, "n_bins": n_bins, "gamma": gamma}
        columns = (for_each(name, value, len(sizes)) for name, value in settings.items())
        for size, hop, low, count, offset in zip(sizes, *columns, strict=True):
            most = count_most_bins(sample_rate, low, size)
            hop = check_integer("hop_sizes", 8 * size // 3 if hop is None else hop, 1, "frame")
            plan = plan_constant_q(sample_rate, hop, low, most if count is None else count, size, offset)
            self.resolutions.append(_Resolution(plan))

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target, ``(..., time)``, for a padded batch up to each item's ``lengths``."""
        signals, resolutions = (
            waveforms("input", input, "target", target, lengths),
            cast(list[_Resolution], self.resolutions),
        )
        tables, losses = loss_tables(signals.trained(), [{"filters": each.filters} for each in resolutions]), []
        floor = max(self.log_floor, safe.floor())
        for resolution, (filters,) in zip(resolutions, tables, strict=True):
            plan = resolution.plan
            x, y = (find_bins(each, filters, plan, 1.0, signals.lengths) for each in (signals.estimate, signals.target))
            logs = (x.clamp_min(floor).log() - y.clamp_min(floor).log()).abs()
            of_frames = self.w_log_mag * logs.mean(1) + self.w_lin_mag * (x - y).abs().mean(1)
            losses.append(padded.mean(of_frames, padded.frame_counts(signals.lengths, framing_of(plan))))
        return reduced(torch.cat(losses, 1).mean(1), signals.leading, self.reduction)
