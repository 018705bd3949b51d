"""A waveform from a spectrogram that has lost its phase."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sonograd.functional._griffin_lim import check_settings, griffinlim
from sonograd.transforms._spectrogram import FramedModule


class GriffinLim(FramedModule):
    """Estimate the waveform of a magnitude or power spectrogram by the fast Griffin-Lim algorithm.

    Negative values count as zero, so the output of a network can go straight in. See
    :func:`sonograd.functional.griffinlim` for the gradient, and for why ``grad_iterations`` helps in training.

    Args:
        n_fft: Samples in a frame.
        n_iter: The number of iterations.
        win_length: Samples in the window; by default ``n_fft``.
        hop_length: Samples from one frame to the next, at most ``win_length``; by default half of it.
        window_fn: Makes the window from its length.
        power: The exponent that the spectrogram was made with.
        wkwargs: Further arguments of ``window_fn``.
        momentum: At least 0, which gives the original algorithm, and below 1.
        length: Samples to return; by default the shortest clip that has the spectrogram's frames.
        rand_init: Start from random phases, drawn from the global generator, and not from zero.
        grad_iterations: If given, gradients pass through only this many iterations at the end.

    Example:
        >>> specgram = sonograd.transforms.Spectrogram(512, hop_length=128)(torch.randn(2, 8192))
        >>> GriffinLim(512, hop_length=128, grad_iterations=4)(specgram).shape
        torch.Size([2, 8192])
    """

    __constants__ = ("n_fft", "n_iter", "win_length", "hop_length", "power", "length", "momentum", "rand_init")

    def __init__(
        self,
        n_fft: int = 400,
        n_iter: int = 32,
        win_length: int | None = None,
        hop_length: int | None = None,
        window_fn: Callable[..., Tensor] = torch.hann_window,
        power: float = 2.0,
        wkwargs: dict[str, Any] | None = None,
        momentum: float = 0.99,
        length: int | None = None,
        rand_init: bool = True,
        *,
        grad_iterations: int | None = None,
    ) -> None:
        super().__init__(n_fft, win_length, hop_length, window_fn, wkwargs, invertible=True)
        n_iter, length, grad_iterations = check_settings(power, n_iter, momentum, length, grad_iterations)
        self.n_iter = n_iter
        self.power = float(power)
        self.momentum = float(momentum)
        self.length = length
        self.rand_init = rand_init
        self.grad_iterations = grad_iterations

    def forward(self, specgram: Tensor, initial_phase: Tensor | None = None) -> Tensor:
        """Transform ``(..., freq, time)`` into ``(..., time)``, starting from ``initial_phase`` (radians) if given."""
        return griffinlim(
            specgram,
            window=self.window,
            n_fft=self.n_fft,
            hop_length=self.hop_length,
            win_length=self.win_length,
            power=self.power,
            n_iter=self.n_iter,
            momentum=self.momentum,
            length=self.length,
            rand_init=self.rand_init,
            initial_phase=initial_phase,
            grad_iterations=self.grad_iterations,
        )
