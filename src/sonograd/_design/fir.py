"""Short filters without delay: the pseudo-quadrature mirror filter bank, and A-weighting."""

import math

import numpy as np
import torch
from torch import Tensor


def design_pqmf(subbands: int, taps: int, cutoff_ratio: float, beta: float) -> tuple[Tensor, Tensor]:
    """The analysis and synthesis filters ``(band, taps + 1)``: a Kaiser-windowed sinc, moved to each band's centre.

    The phases of neighbouring bands are a quarter turn apart, which cancels the aliases between them.
    """
    times = torch.linspace(-taps / 2, taps / 2, taps + 1, dtype=torch.float64, device="cpu")
    window = torch.kaiser_window(taps + 1, False, beta, dtype=torch.float64, device="cpu")
    prototype = 2 * cutoff_ratio * (cutoff_ratio * times).sinc() * window
    bands = torch.arange(subbands, dtype=torch.float64, device="cpu")[:, None]
    analysis = prototype * ((bands + 0.5) * (math.pi / subbands) * times + (-1) ** bands * (math.pi / 4)).cos()
    return analysis, analysis.flip(1)


#: The corners of IEC 61672's curve in Hz, and the decibels that bring 1 kHz to 0 dB.
_LOWEST, _LOW, _MIDDLE, _HIGHEST, _OFFSET = 20.598997, 107.65265, 737.86223, 12194.217, 1.9997


def design_a_weighting(sample_rate: float, n_taps: int) -> Tensor:
    """An odd number of taps that fit the bilinear transform of the curve by least squares.

    As in auraloss, the curve is sampled at 512 frequencies, and fitted along the straight lines from each even one to
    the next. Four Gauss points on each line make those integrals exact to rounding.
    """
    ends = np.arange(512).reshape(256, 2) * (math.pi / 512)
    hz = sample_rate / math.pi * np.tan(ends / 2)
    gains = 10 ** (_OFFSET / 20) * _HIGHEST**2 * hz**4
    gains /= (hz**2 + _LOWEST**2) * np.hypot(hz, _LOW) * np.hypot(hz, _MIDDLE) * (hz**2 + _HIGHEST**2)

    points, weights = np.polynomial.legendre.leggauss(4)
    along, scale = np.stack([1 - points, 1 + points]) / 2, np.sqrt(np.tile(weights, 256))
    cosines = np.cos(np.outer(ends @ along, np.arange(n_taps // 2 + 1)))
    fit = np.linalg.lstsq(cosines * scale[:, None], (gains @ along).ravel() * scale, rcond=None)[0]
    return torch.from_numpy(np.concatenate([fit[:0:-1] / 2, fit[:1], fit[1:] / 2]))
