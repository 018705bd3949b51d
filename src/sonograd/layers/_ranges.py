"""Parameters that may be any number, and stand for values within a range."""

import math

from torch import Tensor

from sonograd._core.precision import widest

#: Beyond this a parameter has no more effect, so that no value reaches zero or overflows. ``exp(-16)`` is 1.1e-7.
REACH = 16.0


def as_fraction(logit: Tensor) -> Tensor:
    """A value between 0 and 1, in the widest dtype."""
    return widest(logit).clamp(-REACH, REACH).sigmoid()


def as_positive(log: Tensor) -> Tensor:
    """A value above 0, in the widest dtype."""
    return widest(log).clamp(-REACH, REACH).exp()


def logit_of(fraction: float) -> float:
    """The inverse of :func:`as_fraction`. For 0 and 1 it lies beyond the reach, where no gradient moves it."""
    least = math.exp(-2 * REACH)
    return math.log(max(fraction, least) / max(1 - fraction, least))
