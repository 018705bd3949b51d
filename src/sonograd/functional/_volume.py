"""Gains, constant and fading."""

import math

import torch
from torch import Tensor

from sonograd._core.checks import (
    check_choice,
    check_integer,
    check_length,
    check_non_negative,
    check_number,
    check_tensor,
    check_waveform,
)
from sonograd._core.precision import restore, widen


def check_gain(name: str, gain: float, gain_type: str) -> None:
    """Check a gain. In eager mode it may be a tensor, whose values are not looked at."""
    check_choice("gain_type", gain_type, ["amplitude", "power", "db"])
    if not isinstance(gain, Tensor):
        check_number(name, gain)
        if gain_type != "db":
            check_non_negative(name, gain)


def amplify(waveform: Tensor, gain: float, gain_type: str, clamp: bool) -> Tensor:
    """Apply a gain, and clip to [-1, 1] if ``clamp`` is set."""
    check_tensor("waveform", waveform)
    check_waveform("waveform", torch.atleast_1d(waveform), allow_complex=not clamp)
    ratio = 10.0 ** (gain / 20) if gain_type == "db" else gain**0.5 if gain_type == "power" else gain
    louder: Tensor = ratio * widen(waveform)
    return (louder.clamp(-1, 1) if clamp else louder).to(waveform.dtype)


def gain(waveform: Tensor, gain_db: float = 1.0) -> Tensor:
    """Change the volume, without clipping.

    Args:
        waveform: Samples, ``(..., time)``.
        gain_db: The change in decibels. Outside TorchScript it may be a tensor, which gets a gradient.

    Returns:
        The waveform, in its own dtype.

    Example:
        >>> gain(torch.tensor([0.5]), 20.0)
        tensor([5.])
    """
    check_gain("gain_db", gain_db, "db")
    return amplify(waveform, gain_db, "db", clamp=False)


def check_fade(fade_in_len: int, fade_out_len: int, fade_shape: str) -> None:
    """Check what a fade is given."""
    check_integer("fade_in_len", fade_in_len, 0)
    check_integer("fade_out_len", fade_out_len, 0)
    check_choice("fade_shape", fade_shape, ["linear", "exponential", "logarithmic", "quarter_sine", "half_sine"])


def _curve(progress: Tensor, shape: str) -> Tensor:
    """The gain as ``progress`` goes from 0, which is silent, to 1."""
    if shape == "exponential":
        return progress * (progress - 1).exp2()
    if shape == "logarithmic":
        return ((10 * progress).log1p() / math.log(10)).clamp_max(1)
    if shape == "quarter_sine":
        return (math.pi / 2 * progress).sin()
    if shape == "half_sine":
        return (math.pi / 2 * progress).sin().square()
    return progress


def fade(waveform: Tensor, fade_in_len: int, fade_out_len: int, fade_shape: str) -> Tensor:
    """Fade the start of a clip in and its end out."""
    check_fade(fade_in_len, fade_out_len, fade_shape)
    check_waveform("waveform", waveform)
    length, samples = waveform.shape[-1], widen(waveform)
    check_length("waveform", length, max(fade_in_len, fade_out_len))
    rising = _curve(torch.linspace(0, 1, fade_in_len, dtype=samples.dtype, device=samples.device), fade_shape)
    falling = _curve(torch.linspace(1, 0, fade_out_len, dtype=samples.dtype, device=samples.device), fade_shape)
    full = samples.new_ones(length)
    gains = torch.cat([rising, full[fade_in_len:]]) * torch.cat([full[fade_out_len:], falling])
    return restore(samples * gains, waveform)
