"""A tilt of the spectrum, and its inverse."""

from torch import Tensor, nn

from sonograd._core.checks import check_finite
from sonograd.functional._filters import deemphasis, preemphasis


class _Emphasis(nn.Module):
    def __init__(self, coeff: float = 0.97) -> None:
        super().__init__()
        if not isinstance(coeff, Tensor):
            check_finite("coeff", coeff)
        self.coeff = coeff if isinstance(coeff, Tensor) else float(coeff)


class Preemphasis(_Emphasis):
    """Raise the treble: ``y[t] = x[t] - coeff * x[t - 1]``.

    Args:
        coeff: Usually just below 1. A parameter is trained.

    Example:
        >>> Preemphasis(0.75)(torch.ones(3))
        tensor([1.0000, 0.2500, 0.2500])
    """

    def forward(self, waveform: Tensor) -> Tensor:
        """Filter ``(..., time)``."""
        return preemphasis(waveform, self.coeff)


class Deemphasis(_Emphasis):
    """Undo :class:`Preemphasis`: ``y[t] = x[t] + coeff * y[t - 1]``.

    Args:
        coeff: Usually just below 1. A parameter is trained.
        clamp: Clip the result to [-1, 1]. A sample that is clipped gets no gradient.

    Example:
        >>> Deemphasis(0.5, clamp=False)(torch.ones(3))
        tensor([1.0000, 1.5000, 1.7500])
    """

    def __init__(self, coeff: float = 0.97, *, clamp: bool = True) -> None:
        super().__init__(coeff)
        self.clamp = clamp

    def forward(self, waveform: Tensor) -> Tensor:
        """Filter ``(..., time)``."""
        return deemphasis(waveform, self.coeff, self.clamp)
