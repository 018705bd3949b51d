"""The filters of BigVGAN v2's constant-Q transform, with the values that its checkpoints hold."""

import math

import torch
from torch import Tensor

_DECIMATOR_TAPS = 256


def design_decimator() -> Tensor:
    """A half-band filter, from the samples of its response: a steep slope, and the delay of its middle."""
    places = torch.linspace(0, 1, _DECIMATOR_TAPS + 1, dtype=torch.float64, device="cpu")
    gains = ((0.5 * 1.001 - places) / (0.5 * 1.001 - 0.5 / 1.001)).clamp(0, 1)
    taps: Tensor = torch.fft.irfft(torch.polar(gains, -math.pi * (_DECIMATOR_TAPS - 1) / 2 * places))
    return taps[:_DECIMATOR_TAPS] * torch.hamming_window(_DECIMATOR_TAPS, False, dtype=torch.float64, device="cpu")


def design_top_octave(cycles: Tensor, sizes: Tensor) -> Tensor:
    """The complex atoms ``(bin, 1, tap)`` of these ``cycles`` a sample, under periodic Hann windows of these sizes."""
    size, cycles, sizes = 1 << (int(sizes.max()) - 1).bit_length(), cycles[:, None, None], sizes[:, None, None]
    steps = torch.arange(-(size // 2), size // 2, dtype=torch.float64, device="cpu")
    window = (math.pi * ((steps + (sizes / 2).ceil()) / sizes).clamp(0, 1)).sin().square()
    return torch.polar(window / window.sum(2, keepdim=True), math.tau * cycles * steps)
