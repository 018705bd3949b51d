"""Magnitudes, powers, logarithms and phases whose derivatives stay finite at zero.

A singular point is swapped for a harmless one before the function is applied, and the result is swapped back after.
Unlike an added epsilon this leaves every other value as it was, and no NaN is made along the way, so anomaly detection
stays quiet. Every test is written so that NaN fails it, and so passes through.
"""

import torch
from torch import Tensor

from sonograd._core.precision import working_dtype


def floor() -> float:
    """What stands in for zero under a logarithm or a division. Its reciprocal leaves float32 eight decades to spare."""
    return 1e-30


def smallest_normal(dtype: torch.dtype) -> float:
    """The least positive number that has full precision, and a finite reciprocal."""
    return 2.0**-1022 if dtype == torch.float64 else 2.0**-126


def power(x: Tensor, exponent: float) -> Tensor:
    """``x ** exponent``, where negative and subnormal values count as zero and get a zero derivative."""
    zero = x < smallest_normal(x.dtype)
    return torch.where(zero, 0.0, torch.where(zero, 1.0, x).pow(exponent))


def divide(a: Tensor, b: Tensor, least: float) -> Tensor:
    """``a / b``, and zero with a zero derivative where ``b`` is below ``least``."""
    zero = b < least
    return torch.where(zero, 0.0, a / torch.where(zero, 1.0, b))


def log(x: Tensor) -> Tensor:
    """The natural logarithm of ``max(x, floor())``."""
    return x.clamp_min(floor()).log()


def _parts(z: Tensor) -> tuple[Tensor, Tensor]:
    # The backward pass of unbind is one stack; those of .real and .imag each fill a tensor with zeros.
    parts = torch.view_as_real(z.resolve_conj()).unbind(-1)
    return parts[0], parts[1]


def _away_from_zero(z: Tensor, limit: float) -> tuple[Tensor, Tensor, Tensor]:
    """Where ``z`` is below ``limit``, and the two parts of ``z`` with the real one set to 1 there."""
    real, imag = _parts(z)
    zero = real.detach().abs() + imag.detach().abs() < limit
    return zero, torch.where(zero, 1.0, real), torch.where(zero, 0.0, imag)


def magnitude(z: Tensor, exponent: float) -> Tensor:
    """``abs(z) ** exponent`` of complex values. Subnormal ones count as zero, where the derivative is zero."""
    if exponent == 2.0:
        real, imag = _parts(z)
        return torch.addcmul(real * real, imag, imag)
    zero, real, imag = _away_from_zero(z, 2 * smallest_normal(working_dtype(z.dtype)))
    size = torch.hypot(real, imag)
    return torch.where(zero, 0.0, size if exponent == 1.0 else size.pow(exponent))


def with_magnitude(z: Tensor, size: Tensor) -> Tensor:
    """The phase of ``z`` under the magnitude ``size``. Below ``floor()`` there is no phase, and the result is zero."""
    zero, real, imag = _away_from_zero(z, floor())
    old_size = torch.hypot(real, imag)
    size = size * ~zero
    return torch.complex(real / old_size * size, imag / old_size * size)


def angle(z: Tensor) -> Tensor:
    """The phase in radians. Below ``floor()`` its derivative is zero, and it is what ``atan2`` gives signed zeros."""
    zero, real, imag = _away_from_zero(z, floor())
    real = torch.where(zero, real.detach().copysign(z.detach().real), real)
    imag = torch.where(zero, imag.detach().copysign(z.detach().imag), imag)
    # The derivative of atan2 squares its arguments, which underflows. Scaling both by a constant changes nothing else.
    size = torch.hypot(real.detach(), imag.detach())
    return torch.atan2(imag / size, real / size)


def signs(x: Tensor) -> Tensor:
    """-1 for negative values and 1 for the rest. ``s * f(s * x)`` is an odd function with the right slope at zero."""
    return 1 - 2 * (x < 0).to(x.dtype)
