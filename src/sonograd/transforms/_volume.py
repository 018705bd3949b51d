"""Levels: gains, fades, added noise, loudness and mu-law companding."""

from torch import Tensor, nn

from sonograd.functional._loudness import check_rate, loudness
from sonograd.functional._mu_law import check_channels, mu_law_decoding, mu_law_encoding
from sonograd.functional._volume import add_noise, amplify, check_fade, check_gain, fade
from sonograd.streaming._rules import Rule, pointwise


class Vol(nn.Module):
    """Change the volume. A sample that is clipped gets no gradient.

    Args:
        gain: The change; not negative, unless it is in decibels. A parameter is trained.
        gain_type: ``"amplitude"`` or ``"power"`` for a ratio of those, or ``"db"``.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> waveform = torch.tensor([0.1, 0.5])
        >>> Vol(4.0)(waveform), Vol(4.0, clamp=False)(waveform)
        (tensor([0.4000, 1.0000]), tensor([0.4000, 2.0000]))
    """

    def __init__(self, gain: float, gain_type: str = "amplitude", *, clamp: bool = True) -> None:
        super().__init__()
        check_gain("gain", gain, gain_type)
        self.gain = gain if isinstance(gain, Tensor) else float(gain)
        self.gain_type = gain_type
        self.clamp = clamp

    def forward(self, waveform: Tensor) -> Tensor:
        """Scale ``(..., time)``."""
        return amplify(waveform, self.gain, self.gain_type, self.clamp)

    def streaming_rule(self) -> Rule:
        """Each value stands alone."""
        return pointwise()


class Fade(nn.Module):
    """Fade the start of a clip in and its end out. The two may overlap, but neither may be longer than the clip.

    Args:
        fade_in_len: Samples over which the gain rises from 0 to 1.
        fade_out_len: Samples over which it falls from 1 to 0.
        fade_shape: ``"linear"``, ``"exponential"``, ``"logarithmic"``, ``"quarter_sine"`` or ``"half_sine"``.

    Example:
        >>> Fade(3, 2)(torch.ones(6))
        tensor([0.0000, 0.5000, 1.0000, 1.0000, 1.0000, 0.0000])
    """

    def __init__(self, fade_in_len: int = 0, fade_out_len: int = 0, fade_shape: str = "linear") -> None:
        super().__init__()
        self.fade_in_len, self.fade_out_len = check_fade(fade_in_len, fade_out_len, fade_shape)
        self.fade_shape = fade_shape

    def forward(self, waveform: Tensor) -> Tensor:
        """Fade ``(..., time)``."""
        return fade(waveform, self.fade_in_len, self.fade_out_len, self.fade_shape)


class AddNoise(nn.Module):
    """Add noise at a given signal-to-noise ratio; see :func:`sonograd.functional.add_noise`.

    Example:
        >>> AddNoise()(torch.randn(3, 8000), torch.randn(1, 8000), torch.tensor([20, 10, 3])).shape
        torch.Size([3, 8000])
    """

    def forward(self, waveform: Tensor, noise: Tensor, snr: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Add ``noise`` to ``(..., time)``, ``snr`` decibels below it."""
        return add_noise(waveform, noise, snr, lengths)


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
        self.quantization_channels = check_channels(quantization_channels)
        self.straight_through = straight_through

    def forward(self, x: Tensor) -> Tensor:
        """Encode samples from -1 to 1."""
        return mu_law_encoding(x, self.quantization_channels, self.straight_through)

    def streaming_rule(self) -> Rule:
        """Each value stands alone."""
        return pointwise()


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
        self.quantization_channels = check_channels(quantization_channels)

    def forward(self, x_mu: Tensor) -> Tensor:
        """Decode integer or floating-point codes."""
        return mu_law_decoding(x_mu, self.quantization_channels)

    def streaming_rule(self) -> Rule:
        """Each value stands alone."""
        return pointwise()
