"""Convolution of two signals."""

from torch import Tensor, nn

from sonograd.functional._convolution import check_mode, convolve


class _Convolution(nn.Module):
    def __init__(self, mode: str = "full") -> None:
        super().__init__()
        check_mode(mode)
        self.mode = mode

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Convolve ``(..., n)`` with ``(..., m)``."""
        return convolve(x, y, self.mode)


class Convolve(_Convolution):
    """Convolve two signals along time; see :func:`sonograd.functional.convolve`.

    Args:
        mode: ``"full"``, ``"same"`` or ``"valid"``.

    Example:
        >>> Convolve("valid")(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([1.0, -1.0]))
        tensor([1., 2.])
    """


class FFTConvolve(_Convolution):
    """The same as :class:`Convolve`, which takes the FFT wherever that is faster.

    Example:
        >>> FFTConvolve("same")(torch.randn(4, 16000), torch.randn(1, 4000)).shape
        torch.Size([4, 16000])
    """
