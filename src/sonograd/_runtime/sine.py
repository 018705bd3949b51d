"""The sine and cosine that the CPU and CUDA kernels both compute.

An angle loses its nearest multiple of pi, and polynomials take the rest. So both results may have the wrong sign, which
their squares and their product do not see. Beyond ``LARGEST_ANGLE``, the kernels call their C library.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

#: Pi as a sum. The first two parts have 11 bits, so their products with up to 2**13 half turns are exact.
_HIGH = round(math.pi * 2**9) / 2**9
_MIDDLE = round((math.pi - _HIGH) * 2**21) / 2**21
PI_PARTS = _HIGH, _MIDDLE, math.pi - _HIGH - _MIDDLE
LARGEST_ANGLE = 2**13 * math.pi


def _fit_in_squares(function: Callable[[Any], Any], degree: int) -> tuple[float, ...]:
    """A polynomial in ``r**2`` for an even function that is 1 at zero, up to pi / 2. The highest power comes first."""
    slope = Chebyshev.interpolate(lambda square: (function(np.sqrt(square)) - 1) / square, degree - 1, [0, 2.48])
    return *map(float, slope.convert(kind=Polynomial).coef[::-1]), 1.0


#: ``sin(r) / r`` and ``cos(r)``, to 2e-8.
SINE, COSINE = _fit_in_squares(lambda r: np.sin(r) / r, 4), _fit_in_squares(np.cos, 5)
