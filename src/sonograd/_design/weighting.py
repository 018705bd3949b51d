"""A-weighting, as a filter of linear phase."""

import math

import numpy as np
import torch
from torch import Tensor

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
