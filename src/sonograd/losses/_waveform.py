"""Losses on the samples themselves. Each row, which is one channel of one item, has a loss of its own."""

import math

import torch
from torch import Tensor, nn

from sonograd._core import padded
from sonograd._core.checks import check_non_negative, check_positive
from sonograd._core.modes import savable
from sonograd.functional._pairs import waveforms
from sonograd.losses._arguments import check_reduction, reduced

#: The least ``eps``. The gradient of a ratio divides by its square, which float32 must hold.
_LEAST_EPS = 1e-15


def _energy(x: Tensor) -> Tensor:
    return x.square().sum(1, keepdim=True)


class _RowLoss(nn.Module):
    def __init__(self, eps: float = 1e-8, reduction: str = "mean") -> None:
        super().__init__()
        check_non_negative("eps", eps, "factor")
        check_reduction(reduction)
        self.eps, self.reduction = eps, reduction

    def _of_rows(self, x: Tensor, y: Tensor, lengths: Tensor | None, eps: float) -> Tensor:
        """The losses ``(row, 1)`` of an estimate and a target that are zero past their lengths."""
        raise NotImplementedError

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target, ``(..., time)``, for a padded batch up to each item's ``lengths``."""
        x, y, ends, leading = waveforms("input", input, "target", target, lengths)
        losses = self._of_rows(padded.keep(x, ends), padded.keep(savable(y), ends), ends, max(self.eps, _LEAST_EPS))
        return reduced(losses[:, 0], leading, self.reduction)


class ESRLoss(_RowLoss):
    """The error-to-signal ratio: the energy of the error, over that of the target.

    Args:
        eps: What is added to the denominator. It counts as at least 1e-15, here and in the other waveform losses.
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> ESRLoss()(torch.full((2, 100), 1.5), torch.ones(2, 100))
        tensor(0.2500)
    """

    def _of_rows(self, x: Tensor, y: Tensor, lengths: Tensor | None, eps: float) -> Tensor:
        return _energy(x - y) / (_energy(y) + eps)


class DCLoss(_RowLoss):
    """The square of the mean error, over the target's mean square. For the arguments, see :class:`ESRLoss`.

    Example:
        >>> DCLoss()(torch.tensor([1.5, -0.5]), torch.tensor([1.0, -1.0]))
        tensor(0.2500)
    """

    def _of_rows(self, x: Tensor, y: Tensor, lengths: Tensor | None, eps: float) -> Tensor:
        return padded.mean(x - y, lengths).square() / (padded.mean(y.square(), lengths) + eps)


class LogCoshLoss(_RowLoss):
    """The mean of ``ln(cosh(a * error) + eps) / a``: square for small errors, and linear for large ones of any size.

    Args:
        a: The reciprocal of the error at which the one turns into the other.
        eps: See above.
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> LogCoshLoss()(torch.tensor([1000.0]), torch.tensor([0.0]))  # 1000 - ln 2
        tensor(999.3068)
    """

    def __init__(self, a: float = 1.0, eps: float = 1e-8, reduction: str = "mean") -> None:
        super().__init__(eps, reduction)
        check_positive("a", a)
        self.a = a

    def _of_rows(self, x: Tensor, y: Tensor, lengths: Tensor | None, eps: float) -> Tensor:
        # cosh z = 1 + 2 sinh(z / 2)^2 keeps a small error, and beyond 40 it is exp(z) / 2 even to float64.
        z = self.a * (x - y)
        near = (2 * (z.clamp(-40, 40) / 2).sinh().square() + eps).log1p()
        return padded.mean(torch.where(z.abs() > 40, z.abs() - math.log(2), near), lengths) / self.a


class _DecibelLoss(_RowLoss):
    def __init__(self, zero_mean: bool = True, eps: float = 1e-8, reduction: str = "mean") -> None:
        super().__init__(eps, reduction)
        self.zero_mean = zero_mean

    def _parts(self, x: Tensor, y: Tensor, eps: float) -> tuple[Tensor, Tensor]:
        """What counts as the signal, and what as the error."""
        raise NotImplementedError

    def _of_rows(self, x: Tensor, y: Tensor, lengths: Tensor | None, eps: float) -> Tensor:
        if self.zero_mean:
            x, y = (padded.keep(each - padded.mean(each, lengths), lengths) for each in (x, y))
        signal, error = self._parts(x, y, eps)
        return -10 * (_energy(signal) / (_energy(error) + eps) + eps).log10()


def _projection(x: Tensor, y: Tensor, eps: float) -> Tensor:
    """The multiple of ``y`` that is nearest to ``x``."""
    return y * ((x * y).sum(1, keepdim=True) / (_energy(y) + eps))


class SNRLoss(_DecibelLoss):
    """Minus the signal-to-noise ratio in decibels: ``-10 log10(E(target) / (E(error) + eps) + eps)``.

    ``E`` is the energy. Against a silent target the loss is ``-10 log10(eps)``, and the gradient zero.

    Args:
        zero_mean: First take its mean from each signal.
        eps: See above.
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> target = torch.randn(2, 1000)
        >>> SNRLoss()(1.1 * target, target).round()
        tensor(-20.)
    """

    def _parts(self, x: Tensor, y: Tensor, eps: float) -> tuple[Tensor, Tensor]:
        return y, x - y


class SISDRLoss(_DecibelLoss):
    """Like :class:`SNRLoss`, but the target is first scaled to fit the estimate best, after Le Roux et al. (2019).

    Example:
        >>> SISDRLoss(zero_mean=False)(torch.tensor([5.0, 0.5]), torch.tensor([1.0, 0.0]))
        tensor(-20.)
    """

    def _parts(self, x: Tensor, y: Tensor, eps: float) -> tuple[Tensor, Tensor]:
        fitted = _projection(x, y, eps)
        return fitted, x - fitted


class SDSDRLoss(_DecibelLoss):
    """Like :class:`SISDRLoss`, but the error is still that from the unscaled target, so the level counts.

    Example:
        >>> SDSDRLoss(zero_mean=False)(torch.tensor([0.5, 0.0]), torch.tensor([1.0, 0.0])).abs()
        tensor(0.)
    """

    def _parts(self, x: Tensor, y: Tensor, eps: float) -> tuple[Tensor, Tensor]:
        return _projection(x, y, eps), x - y
