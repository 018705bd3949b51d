"""Complex numbers and elementary functions on SIMD vectors."""

import math
from typing import TypeAlias

from sonograd._kernels.cpu.compile import inline
from sonograd._kernels.cpu.simd import Lanes, fma, if_less, splat, split_exponent

#: The real parts and the imaginary parts.
Complex: TypeAlias = tuple[Lanes, Lanes]

_LN_2 = math.log(2)


@inline
def plus_minus(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """``a + b`` and ``a - b``."""
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inline
def minus_plus_i(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """``a - ib`` and ``a + ib``."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inline
def times(a: Complex, factor: complex) -> Complex:
    """``a`` times a complex number that all lanes share."""
    real, imag = splat(factor.real), splat(factor.imag)
    return fma(a[0], real, -(a[1] * imag)), fma(a[1], real, a[0] * imag)


@inline
def scaled(a: Complex, factor: Lanes) -> Complex:
    """``a`` times a real number."""
    return a[0] * factor, a[1] * factor


@inline
def add_scaled(a: Complex, factor: float, b: Complex) -> Complex:
    """``a + factor * b``."""
    return fma(splat(factor), b[0], a[0]), fma(splat(factor), b[1], a[1])


@inline
def power(a: Complex) -> Lanes:
    """``abs(a) ** 2``."""
    return fma(a[0], a[0], a[1] * a[1])


@inline
def sign(x: Lanes) -> Lanes:
    """-1 or 1; zero and NaN stay as they are."""
    zero = splat(0.0)
    return if_less(x, zero, splat(-1.0), if_less(zero, x, splat(1.0), x))


@inline
def log(x: Lanes) -> Lanes:
    """The natural logarithm of a positive normal number, and NaN for infinity and NaN."""
    # ln m = 2 atanh s = 2 (s + s^3/3 + ...) for s = (m - 1) / (m + 1). As |s| < 0.172, five terms give 2e-9.
    mantissa, exponent = split_exponent(x)
    s = (mantissa - splat(1.0)) / (mantissa + splat(1.0))
    s2 = s * s
    series = fma(fma(fma(fma(splat(2 / 9), s2, splat(2 / 7)), s2, splat(2 / 5)), s2, splat(2 / 3)), s2, splat(2.0))
    return fma(series, s, fma(exponent, splat(_LN_2), x - x))
