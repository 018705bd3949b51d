"""The magnitude and the phase of a spectrum, with gradients that stay finite on silence."""

from torch import Tensor

from sonograd._core import safe
from sonograd._core.checks import check_complex, check_floating, check_positive, check_tensor
from sonograd._core.precision import widen


def _checked(spectrum: Tensor) -> Tensor:
    check_tensor("spectrum", spectrum)
    if not spectrum.is_complex():
        check_floating("spectrum", spectrum)
    return widen(spectrum)


def magnitude(spectrum: Tensor, power: float = 1.0) -> Tensor:
    """Compute ``abs(spectrum) ** power``.

    Written that way, the gradient is NaN at a zero whenever ``power`` is below 1. Here it is zero at every value that
    is zero or subnormal. No epsilon is added, so all other values and gradients are exact.

    Args:
        spectrum: Complex values of any shape, or real ones such as an MDCT's. Turn real pairs into complex values
            first, with ``torch.view_as_complex``.
        power: The exponent, above zero.

    Returns:
        Real values in the same shape, in float32 or wider.

    Example:
        >>> spectrum = torch.tensor([0j, 3 + 4j], requires_grad=True)
        >>> magnitude(spectrum, 0.3).sum().backward()
        >>> spectrum.grad
        tensor([0.0000+0.0000j, 0.0583+0.0778j])
    """
    check_positive("power", power, "exponent")
    values = _checked(spectrum)
    return safe.magnitude(values, float(power)) if values.is_complex() else safe.power(values.abs(), float(power))


def phase(spectrum: Tensor) -> Tensor:
    """Compute the angle of each value, from -π to π.

    It equals ``spectrum.angle()``, whose gradient overflows for small values. Here the gradient is exact down to a
    magnitude of 1e-30, and zero below that. To compare two phases, see :class:`sonograd.losses.AntiWrappingLoss`.

    Args:
        spectrum: Complex values of any shape.

    Returns:
        Radians, in the same shape, in float32 or wider.

    Example:
        >>> phase(torch.tensor([0j, 1j, -1 + 0j]))
        tensor([0.0000, 1.5708, 3.1416])
    """
    check_tensor("spectrum", spectrum)
    check_complex("spectrum", spectrum)
    return safe.angle(widen(spectrum))


def power_law(spectrum: Tensor, exponent: float) -> Tensor:
    """Raise each magnitude to ``exponent`` and keep its phase: ``abs(z) ** exponent * z / abs(z)``.

    Enhancement and separation models compress spectra with an exponent near 0.3, so that quiet bins count for more.
    The reciprocal exponent undoes it. A magnitude below 1e-30 gives zero and has a zero gradient, unless the exponent
    is 1.

    Args:
        spectrum: Complex values of any shape, or real ones, which keep their signs.
        exponent: A number above zero.

    Returns:
        Values of the same kind and shape, in float32 or wider.

    Example:
        >>> power_law(torch.tensor([0j, 4j, -9 + 0j]), 0.5)
        tensor([ 0.+0.j,  0.+2.j, -3.+0.j])
    """
    check_positive("exponent", exponent, "exponent")
    values = _checked(spectrum)
    if exponent == 1:
        return values.clone()
    size = magnitude(values, exponent)
    if values.is_complex():
        return safe.with_magnitude(values, size)
    return size * (safe.signs(values) * (values.abs() >= safe.floor()))
