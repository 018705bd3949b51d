"""How voiced each frame of a recording is, by the measure of SoX's ``vad`` effect.

The magnitude spectrum is smoothed over time, and an estimate of the steady noise is taken off its power. Harmonics make
what remains periodic along frequency, so the measure is the power of its own spectrum at the periods of a voice.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core.convolution import linear_recurrence


class Meter(NamedTuple):
    """The settings of the measure, in samples, bins and frames."""

    n_fft: int
    #: The range of frequency bins that count, and that of the periods along them.
    bins: tuple[int, int]
    periods: tuple[int, int]
    #: Up to this frame the spectrum is a plain mean, and all of it is noise.
    last_boot_frame: int
    #: How much of its last value each running estimate keeps in a frame.
    spectrum_memory: float
    rising_memory: float
    falling_memory: float
    noise_reduction: float


def _tapered(x: Tensor) -> Tensor:
    size = x.shape[-1]
    return x * (torch.hann_window(size, dtype=x.dtype, device=x.device) * (2 / math.sqrt(size)))


def _track_noise(power: Tensor, before: Tensor, booting: Tensor, meter: Meter) -> Tensor:
    """A running mean of ``power`` with one memory for rising and another for falling.

    If it were known where the mean rises, this would be a linear recurrence. So that is guessed, and then read off the
    result, until it holds. Each round settles at least one more frame, and in practice a few settle them all.
    """
    noise, rises = power, torch.zeros_like(power, dtype=torch.bool)
    for _ in range(power.shape[0] + 1):
        memory = torch.full_like(power, meter.falling_memory).masked_fill(rises, meter.rising_memory) * ~booting
        noise = linear_recurrence(memory, (1 - memory) * power, before)
        earlier = torch.cat([before[None], noise[:-1]])
        # Where power and mean are level, either memory gives the same, and rounding must not keep the guess moving.
        if not bool((((power > earlier) != rises) & ((power - earlier).abs() > 1e-6 * power)).any()):
            break
        rises = power > earlier
    return noise


def measure(frames: Tensor, first: int, state: Tensor, meter: Meter) -> tuple[Tensor, Tensor]:
    """The voicing ``(frame, channel)`` of ``(frame, channel, sample)``, which begin at frame ``first``.

    The ``state`` holds the latest spectrum and noise, ``(2, channel, bin)``, and its next value is returned too.
    """
    low, high = meter.bins
    magnitude = torch.fft.rfft(_tapered(frames), meter.n_fft)[..., low:high].abs()
    index = torch.arange(first, first + frames.shape[0], dtype=frames.dtype, device=frames.device)[:, None, None]
    booting = index <= meter.last_boot_frame
    memory = torch.where(booting, index / (index + 1), meter.spectrum_memory)
    spectrum = linear_recurrence(memory, (1 - memory) * magnitude, state[0])

    power = spectrum.square()
    noise = _track_noise(power, state[1], booting, meter)
    voice = (power - meter.noise_reduction * noise).clamp_min(0).sqrt()
    # The bins need not be put back at their own frequencies: a shift changes only the phase.
    ripple = torch.fft.rfft(_tapered(voice), meter.n_fft // 2)[..., meter.periods[0] : meter.periods[1]]
    return (21 + ripple.abs().square().mean(-1).log()).clamp_min(0), torch.stack([spectrum[-1], noise[-1]])
