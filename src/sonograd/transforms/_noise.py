"""Mixing in noise."""

from torch import Tensor, nn

from sonograd.functional._noise import add_noise


class AddNoise(nn.Module):
    """Add noise at a given signal-to-noise ratio; see :func:`sonograd.functional.add_noise`.

    Example:
        >>> AddNoise()(torch.randn(3, 8000), torch.randn(1, 8000), torch.tensor([20, 10, 3])).shape
        torch.Size([3, 8000])
    """

    def forward(self, waveform: Tensor, noise: Tensor, snr: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Add ``noise`` to ``(..., time)``, ``snr`` decibels below it."""
        return add_noise(waveform, noise, snr, lengths)
