"""The pseudo-quadrature mirror filter bank."""

import math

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
