"""Losses on magnitudes that the caller has already computed."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sonograd._core import padded, safe
from sonograd._core.checks import check_non_negative
from sonograd.functional._lengths import item_lengths
from sonograd.functional._pairs import widened
from sonograd.functional._spectral_loss import convergence, distance, group_shape, mean
from sonograd.losses._arguments import check_distance, check_reduction

#: Against a silent target the gradient is 1e10 over the peak, which this keeps within float32.
_LEAST_PEAK = 1e-25


class SpectralConvergenceLoss(nn.Module):
    """The Euclidean norm of the error in magnitude, over that of the target.

    Where the two are equal, the gradient is zero. The target's root mean square counts as at least 1e-10 of the
    largest magnitude on either side, so a silent one gives a very large loss, but a finite one.

    Args:
        per_item: Take the ratio for each index of the first axis alone, and average. An input of two axes or fewer is
            one item.
        sc_floor: The least root mean square of the target.

    Example:
        >>> target = torch.rand(2, 257, 50)
        >>> SpectralConvergenceLoss()(0.5 * target, target)
        tensor(0.5000)
    """

    def __init__(self, *, per_item: bool = False, sc_floor: float = 0.0) -> None:
        super().__init__()
        check_non_negative("sc_floor", sc_floor, "factor")
        self.per_item, self.sc_floor = per_item, sc_floor

    def forward(self, x_mag: Tensor, y_mag: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target, ``(..., freq, time)``. ``lengths`` in frames imply ``per_item``."""
        x, y = widened("x_mag", x_mag, "y_mag", y_mag)
        lengths = item_lengths("x_mag", x, lengths, 2, least=1)
        n_groups, group_size = group_shape(x.shape[:-2], self.per_item or lengths is not None)
        shape = n_groups, group_size * math.prod(x.shape[-2:])
        x, y = padded.keep(x, lengths).reshape(shape), padded.keep(y, lengths).reshape(shape)
        # The ratio is the same at any scale, and at this one its squares neither underflow nor overflow.
        peak = pad(torch.maximum(x.abs(), y.abs()).detach(), [0, 1], value=max(self.sc_floor, _LEAST_PEAK)).amax(1)
        error_power, target_power = (mean((each / peak[:, None]).square(), 1) for each in (x - y, y))
        if self.sc_floor:
            filled = 1.0 if lengths is None else lengths / x_mag.shape[-1]  # the means above count the padding too
            target_power = torch.maximum(target_power, filled * (self.sc_floor / peak).square())
        return mean(convergence(error_power, target_power), 0)


class STFTMagnitudeLoss(nn.Module):
    """The distance between two magnitudes, or between their natural logarithms.

    Under the logarithm a magnitude counts as at least 1e-30, and one below that, or negative, gets no gradient. Where
    the two are equal, the gradient is zero.

    Args:
        log: Compare logarithms.
        distance: ``"L1"`` for absolute differences, ``"L2"`` for squared ones.
        reduction: ``"mean"``, ``"sum"`` or ``"none"``.

    Example:
        >>> target = torch.rand(2, 257, 50) + 0.1
        >>> STFTMagnitudeLoss()(2 * target, target)
        tensor(0.6931)
    """

    def __init__(self, log: bool = True, distance: str = "L1", reduction: str = "mean") -> None:
        super().__init__()
        check_reduction(reduction)
        check_distance("distance", distance)
        self.log = log
        self.distance = (nn.MSELoss if distance == "L2" else nn.L1Loss)(reduction=reduction)

    def forward(self, x_mag: Tensor, y_mag: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target of the same shape, for a padded batch up to each item's ``lengths``."""
        x, y = widened("x_mag", x_mag, "y_mag", y_mag)
        lengths = item_lengths("x_mag", x, lengths, least=1)
        x, y = padded.keep(x, lengths), padded.keep(y, lengths)
        if self.log:
            x, y = safe.log(x), safe.log(y)
        if lengths is not None and self.distance.reduction == "mean":
            return mean(padded.mean(distance(x, y, isinstance(self.distance, nn.MSELoss)), lengths).flatten(), 0)
        loss: Tensor = self.distance(x, y)
        return loss if x.numel() > 0 else loss.nan_to_num()  # PyTorch's mean of nothing is NaN
