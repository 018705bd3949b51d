"""Gains, constant and fading."""

from torch import Tensor, nn

from sonograd.functional._volume import amplify, check_fade, check_gain, fade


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
        check_fade(fade_in_len, fade_out_len, fade_shape)
        self.fade_in_len = fade_in_len
        self.fade_out_len = fade_out_len
        self.fade_shape = fade_shape

    def forward(self, waveform: Tensor) -> Tensor:
        """Fade ``(..., time)``."""
        return fade(waveform, self.fade_in_len, self.fade_out_len, self.fade_shape)
