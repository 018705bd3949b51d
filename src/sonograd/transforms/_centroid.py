"""The centre of mass of a spectrum."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sonograd._core.checks import check_integer, check_positive
from sonograd.functional._centroid import spectral_centroid
from sonograd.transforms._spectrogram import FramedModule


class SpectralCentroid(FramedModule):
    """The mean frequency of each frame, weighted by magnitude. A silent frame has the centroid 0 and no gradient.

    Args:
        sample_rate: Samples per second.
        n_fft: Samples in a frame.
        win_length: Samples in the window; by default ``n_fft``.
        hop_length: Samples from one frame to the next; by default ``win_length // 2``.
        pad: Zeros to add at each end, before the frames are centred.
        window_fn: Makes the window from its length.
        wkwargs: Further arguments of ``window_fn``.

    Example:
        >>> SpectralCentroid(16000)(torch.zeros(600))
        tensor([0., 0., 0., 0.])
    """

    __constants__ = ("sample_rate", "n_fft", "win_length", "hop_length", "pad")

    def __init__(
        self,
        sample_rate: int,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: Callable[..., Tensor] = torch.hann_window,
        wkwargs: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(n_fft, win_length, hop_length, window_fn, wkwargs, invertible=False)
        check_positive("sample_rate", sample_rate)
        check_integer("pad", pad, 0)
        self.sample_rate = sample_rate
        self.pad = pad

    def forward(self, waveform: Tensor) -> Tensor:
        """Transform ``(..., time)`` into frequencies in Hz, ``(..., frame)``."""
        return spectral_centroid(
            waveform, self.sample_rate, self.pad, self.window, self.n_fft, self.hop_length, self.win_length
        )
