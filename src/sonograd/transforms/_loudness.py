"""Integrated loudness."""

from torch import Tensor, nn

from sonograd.functional._loudness import check_rate, loudness


class Loudness(nn.Module):
    """Measure the integrated loudness of ITU-R BS.1770-4; see :func:`sonograd.functional.loudness`.

    Args:
        sample_rate: Samples per second.

    Example:
        >>> Loudness(16000)(torch.zeros(3, 2, 16000))
        tensor([-70., -70., -70.])
    """

    __constants__ = ("sample_rate",)

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        check_rate(sample_rate)
        self.sample_rate = sample_rate

    def forward(self, wavefrom: Tensor) -> Tensor:  # the name is spelt as in torchaudio
        """Turn ``(..., channel, time)`` into LKFS, ``(...)``."""
        return loudness(wavefrom, self.sample_rate)
