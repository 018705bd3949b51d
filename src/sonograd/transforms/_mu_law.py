"""Mu-law companding."""

from torch import Tensor, nn

from sonograd.functional._mu_law import check_channels, mu_law_decoding, mu_law_encoding


class MuLawEncoding(nn.Module):
    """Quantise samples on the mu-law scale; see :func:`sonograd.functional.mu_law_encoding`.

    Args:
        quantization_channels: The number of codes.
        straight_through: Return floating-point codes that carry the gradient of the compander, instead of int64.

    Example:
        >>> waveform = torch.tensor([0.0, 0.5], requires_grad=True)
        >>> MuLawDecoding()(MuLawEncoding(straight_through=True)(waveform)).sum().backward()
        >>> waveform.grad.round(decimals=1)
        tensor([1., 1.])
    """

    __constants__ = ("quantization_channels",)

    def __init__(self, quantization_channels: int = 256, *, straight_through: bool = False) -> None:
        super().__init__()
        check_channels(quantization_channels)
        self.quantization_channels = quantization_channels
        self.straight_through = straight_through

    def forward(self, x: Tensor) -> Tensor:
        """Encode samples from -1 to 1."""
        return mu_law_encoding(x, self.quantization_channels, self.straight_through)


class MuLawDecoding(nn.Module):
    """Turn mu-law codes back into samples; see :func:`sonograd.functional.mu_law_decoding`.

    Args:
        quantization_channels: The number of codes.

    Example:
        >>> MuLawDecoding()(torch.tensor([0, 255]))
        tensor([-1.,  1.])
    """

    __constants__ = ("quantization_channels",)

    def __init__(self, quantization_channels: int = 256) -> None:
        super().__init__()
        check_channels(quantization_channels)
        self.quantization_channels = quantization_channels

    def forward(self, x_mu: Tensor) -> Tensor:
        """Decode integer or floating-point codes."""
        return mu_law_decoding(x_mu, self.quantization_channels)
