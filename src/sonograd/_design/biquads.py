"""Second-order sections, as ``(b0, b1, b2, a0, a1, a2)``.

Most are analog prototypes under the bilinear transform, as in Robert Bristow-Johnson's Audio EQ Cookbook. The settings
are 0-dimensional tensors, so that gradients reach them, and the section is made on their device. An ``angle`` is a
frequency in radians per sample.
"""

import math

import torch
from torch import Tensor


def _terms(angle: Tensor, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The polynomials in ``1 / z`` that stand for ``s^2``, ``s / q`` and ``1``.

    With ``s = cot(angle / 2) (z - 1) / (z + 1)``, the prototype's corner at ``s = i`` lands on ``angle``. All three are
    multiplied by ``sin(angle / 2)^2 (1 + 1 / z)^2``, which cancels in a transfer function.
    """
    sine, cosine = (angle / 2).sin(), (angle / 2).cos()
    high, middle, low = cosine * cosine, sine * cosine / q, sine * sine
    return (
        torch.stack([high, -2 * high, high]),
        torch.stack([middle, 0 * middle, -middle]),
        torch.stack([low, 2 * low, low]),
    )


def design_mix(angle: Tensor, q: Tensor, high_gain: float, band_gain: float, low_gain: float) -> Tensor:
    """``(high_gain s^2 + band_gain s / q + low_gain) / (s^2 + s / q + 1)``: every pass and stop filter."""
    high, band, low = _terms(angle, q)
    return torch.cat([high_gain * high + band_gain * band + low_gain * low, high + band + low])


def design_skirt(angle: Tensor, q: Tensor) -> Tensor:
    """The band-pass ``s / (s^2 + s / q + 1)``, whose skirts stay in place while its peak grows with ``q``."""
    high, band, low = _terms(angle, q)
    return torch.cat([q * band, high + band + low])


def design_peak(angle: Tensor, q: Tensor, decibels: Tensor) -> Tensor:
    """A bell of this many decibels. The numerator and the denominator each make half of it."""
    high, band, low = _terms(angle, q)
    half = 10 ** (decibels / 40)
    return torch.cat([high + band * half + low, high + band / half + low])


def design_shelf(angle: Tensor, q: Tensor, decibels: Tensor, treble: bool) -> Tensor:
    """A step of this many decibels above or below ``angle``: zeros and poles move apart from it by the same ratio."""
    high, band, low = _terms(angle, q)
    raised, level = (high, low) if treble else (low, high)
    ratio = 10 ** (decibels / 80)
    zeros, poles = raised * ratio + band + level / ratio, raised / ratio + band + level * ratio
    return torch.cat([zeros * ratio, poles / ratio])


def design_resonator(angle: Tensor, q: Tensor, for_noise: bool) -> Tensor:
    """Two poles and no zeros, scaled to keep the level of a tone at ``angle``, or else that of white noise."""
    a2 = (-angle / q).exp()
    a1 = -4 * a2 / (1 + a2) * angle.cos()
    if for_noise:
        b0 = ((1 + a2 + a1) * (1 + a2 - a1) * (1 - a2) / (1 + a2)).sqrt()
    else:
        b0 = (1 - a2) * (1 + a1 * angle.cos() / (1 + a2)).sqrt()
    return torch.stack([b0, 0 * b0, 0 * b0, torch.ones_like(b0), a1, a2])


def disc_deemphasis_shelf(sample_rate: int) -> tuple[float, float, float]:
    """The frequency, Q and decibels of the treble shelf that SoX fits to the 50/15 µs curve of CD and DAT."""
    shelves = {44100: (5283.0, 0.4845, -9.477), 48000: (5356.0, 0.479, -9.62)}
    if sample_rate not in shelves:
        raise ValueError(f"sample_rate must be one of {list(shelves.keys())}, but got {sample_rate}")
    frequency, slope, decibels = shelves[sample_rate]
    return frequency, (2 + 2 * math.cosh(decibels * math.log(10) / 40) * (1 / slope - 1)) ** -0.5, decibels


def riaa_section(sample_rate: int) -> tuple[float, float, float, float, float, float]:
    """SoX's fit to the RIAA playback curve, at 0 dB for 1 kHz."""
    zeros_and_poles = {
        44100: [-0.2014898, 0.9233820, 0.7083149, 0.9924091],
        48000: [-0.1766069, 0.9321590, 0.7396325, 0.9931330],
        88200: [-0.1168735, 0.9648312, 0.8590646, 0.9964002],
        96000: [-0.1141486, 0.9676817, 0.8699137, 0.9966946],
    }
    if sample_rate not in zeros_and_poles:
        raise ValueError(f"sample_rate must be one of {list(zeros_and_poles.keys())}, but got {sample_rate}")
    roots, cosine = zeros_and_poles[sample_rate], math.cos(math.tau * 1000 / sample_rate)
    distances = [math.sqrt(1 - 2 * root * cosine + root * root) for root in roots]
    gain = distances[2] * distances[3] / (distances[0] * distances[1])
    z1, z2, p1, p2 = roots
    return gain, -gain * (z1 + z2), gain * z1 * z2, 1.0, -(p1 + p2), p1 * p2
