"""Judging a derivative by finite differences, where kinks and rounding make each single step unreliable.

A long step crosses the kinks of a ReLU and a short one drowns in rounding, and nothing says beforehand how long is
right. So a derivative is right if any step confirms it, which chance will not do to four digits. It is wrong only if
none does, and neighbouring steps agree with each other, from both sides, far better than with it.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

#: Steps as fractions of each value, the likeliest first.
DOUBLE_STEPS = (1e-7, 1e-6, 1e-8, 1e-5, 1e-9, 1e-4, 1e-3, 1e-2)
SINGLE_STEPS = (1e-3, 3e-3, 3e-4, 1e-2, 1e-4, 3e-2)

_TOLERANCE = 1e-4
#: How near a step must come where none is exact enough to show an error, as in float32.
_ROUGH_TOLERANCE = 1e-2


class _Slope(NamedTuple):
    central: float
    #: The slope to the right less that to the left, which kinks, curvature and noise all show in.
    bend: float


def relative_error(
    rise: Callable[[float], float], claimed: float, scale: float, steps: tuple[float, ...]
) -> float | None:
    """By what fraction a slope is wrong: zero if it is right, and ``None`` if the differences cannot tell.

    Args:
        rise: ``f(t) - f(0)``, or NaN where there is none.
        claimed: The slope of ``f`` at zero, according to autograd.
        scale: The size that such a slope typically has. This one may be small by chance.
        steps: The values of ``t`` to try.
    """
    slopes = {}
    for step in steps:
        right, left = rise(step) / step, -rise(-step) / step
        if math.isfinite(right + left):
            slopes[step] = _Slope((right + left) / 2, right - left)
            if abs(slopes[step].central - claimed) <= _TOLERANCE * scale:
                return 0.0

    nearest = min((abs(slope.central - claimed) for slope in slopes.values()), default=math.inf)
    for short, long in pairwise(slopes[step] for step in sorted(slopes)):
        error, doubt = abs(short.central - claimed), abs(short.central - long.central) + abs(short.bend)
        # Steps that are lost to rounding agree too, on zero; but then a longer one comes much nearer.
        if 10 * doubt < error < 100 * nearest:
            return error / max(scale, abs(short.central))
    return 0.0 if nearest <= _ROUGH_TOLERANCE * scale else None
