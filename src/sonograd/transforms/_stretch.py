"""A change of tempo that keeps the pitch."""

import math

import torch
from torch import Tensor

from sonograd._core.checks import check_integer, check_positive
from sonograd._core.tables import TableModule
from sonograd.functional._stretch import phase_vocoder


class TimeStretch(TableModule):
    """Play a complex spectrogram faster or slower at the same pitch; see :func:`sonograd.functional.phase_vocoder`.

    At a bin that is exactly zero no derivative exists, and its gradient is zero.

    Args:
        hop_length: The hop of the STFT; by default ``n_freq - 1``.
        n_freq: Its number of bins. These two make the buffer ``phase_advance``, and do not change the result.
        fixed_rate: The rate, unless ``forward`` is given one. Above 1 is faster.

    Example:
        >>> spectrogram = sonograd.transforms.Spectrogram(power=None)(torch.randn(2, 16000))
        >>> TimeStretch(fixed_rate=0.8)(spectrogram).shape
        torch.Size([2, 201, 102])
    """

    __constants__ = ("fixed_rate",)
    phase_advance: Tensor

    def __init__(self, hop_length: int | None = None, n_freq: int = 201, fixed_rate: float | None = None) -> None:
        super().__init__()
        check_integer("n_freq", n_freq, 2)
        hop_length = n_freq - 1 if hop_length is None else hop_length
        check_integer("hop_length", hop_length)
        if fixed_rate is not None:
            check_positive("fixed_rate", fixed_rate)
        self.fixed_rate = None if fixed_rate is None else float(fixed_rate)
        radians_per_sample = torch.linspace(0, math.pi, n_freq, dtype=torch.float64, device="cpu")
        self._register_table("phase_advance", hop_length * radians_per_sample[:, None])

    def forward(self, complex_specgrams: Tensor, overriding_rate: float | None = None) -> Tensor:
        """Stretch complex ``(..., freq, time)``, or real pairs ``(..., freq, time, 2)``, and answer in kind."""
        if overriding_rate is not None:
            return phase_vocoder(complex_specgrams, overriding_rate, self.phase_advance)
        if self.fixed_rate is None:
            raise ValueError("overriding_rate must be given, since the module has no fixed_rate")
        return phase_vocoder(complex_specgrams, self.fixed_rate, self.phase_advance)
