"""Losses on magnitudes that the caller has already computed."""

import math

import torch
from torch import Tensor, nn

from sonograd._core import safe
from sonograd.losses._terms import check_distance, check_reduction, convergence, group_shape, mean, widened

#: Against a silent target the gradient is 1e10 over the peak, which this keeps within float32.
_LEAST_PEAK = 1e-25


class SpectralConvergenceLoss(nn.Module):
    """The Euclidean norm of the error in magnitude, over that of the target.

    Where the two are equal, the gradient is zero. The target's root mean square counts as at least 1e-10 of the
    largest magnitude on either side, so a silent one gives a very large loss, but a finite one.

    Args:
        per_item: Take the ratio for each index of the first axis alone, and average. An input of two axes or fewer is
            one item.

    Example:
        >>> target = torch.rand(2, 257, 50)
        >>> SpectralConvergenceLoss()(0.5 * target, target)
        tensor(0.5000)
    """

    def __init__(self, *, per_item: bool = False) -> None:
        super().__init__()
        self.per_item = per_item

    def forward(self, x_mag: Tensor, y_mag: Tensor) -> Tensor:
        """Compare an estimate with a target of the same shape, usually ``(..., freq, time)``."""
        x, y = widened("x_mag", x_mag, "y_mag", y_mag)
        n_groups, group_size = group_shape(x.shape[:-2], self.per_item)
        shape = n_groups, group_size * math.prod(x.shape[-2:])
        x, y = x.reshape(shape), y.reshape(shape)
        if x.numel() > 0:
            # The ratio is the same at any scale, and at this one its squares neither underflow nor overflow.
            peak = torch.maximum(x.abs(), y.abs()).detach().amax(1, keepdim=True).clamp_min(_LEAST_PEAK)
            x, y = x / peak, y / peak
        return mean(convergence(mean((x - y).square(), 1), mean(y.square(), 1)), 0)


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

    def forward(self, x_mag: Tensor, y_mag: Tensor) -> Tensor:
        """Compare an estimate with a target of the same shape."""
        x, y = widened("x_mag", x_mag, "y_mag", y_mag)
        loss: Tensor = self.distance(safe.log(x), safe.log(y)) if self.log else self.distance(x, y)
        return loss if x.numel() > 0 else loss.nan_to_num()  # PyTorch's mean of nothing is NaN
