"""Named filters of second order.

Each is designed and run in float64, so a low cutoff stays accurate on float32 audio. Outside TorchScript a frequency,
gain or Q may be a tensor of one value, which gets a gradient.
"""

import math

import torch
from torch import Tensor

from sonograd._core.checks import check_frequency, check_positive, check_range, check_waveform, whole_rate
from sonograd._core.precision import scalar
from sonograd._design import biquads
from sonograd.functional._filters import run_section


def _tuning(waveform: Tensor, sample_rate: int, name: str, frequency: float, Q: float) -> tuple[Tensor, Tensor]:
    """A frequency in radians per sample, and Q. The values of tensors and arrays are not looked at."""
    check_waveform("waveform", waveform)
    check_frequency("sample_rate", sample_rate)
    angle, q = scalar(name, frequency, waveform) * (math.tau / sample_rate), scalar("Q", Q, waveform)
    if isinstance(frequency, (int, float)):
        check_range(name, frequency, 0, sample_rate / 2)
    if isinstance(Q, (int, float)):
        check_positive("Q", Q)
    return angle, q


def biquad(
    waveform: Tensor, b0: float, b1: float, b2: float, a0: float, a1: float, a2: float, clamp: bool = True
) -> Tensor:
    """Apply the filter ``(b0 + b1 / z + b2 / z^2) / (a0 + a1 / z + a2 / z^2)``, starting from rest.

    Here and in every named biquad, the arithmetic is float64. Outside TorchScript a coefficient, frequency, gain or Q
    may be a tensor of one value, which gets a gradient. A sample that is clipped gets none.

    Args:
        waveform: Samples, ``(..., time)``.
        b0: The weight of the present input.
        b1: That of the one before.
        b2: That of the one before that.
        a0: What all the others are divided by.
        a1: Minus the weight of the last output.
        a2: Minus that of the one before.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> biquad(torch.tensor([1.0, 0.0, 0.0]), 1.0, 0.0, 0.0, 1.0, -0.5, 0.0)
        tensor([1.0000, 0.5000, 0.2500])
    """
    check_waveform("waveform", waveform)
    b = [scalar("b0", b0, waveform), scalar("b1", b1, waveform), scalar("b2", b2, waveform)]
    a = [scalar("a0", a0, waveform), scalar("a1", a1, waveform), scalar("a2", a2, waveform)]
    if not isinstance(a0, Tensor):  # noqa: SIM102
        if a0 == 0:
            raise ValueError(f"a0 must not be zero, but got {a0}")
    return run_section(waveform, torch.stack(b + a), clamp)


def lowpass_biquad(
    waveform: Tensor, sample_rate: int, cutoff_freq: float, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Cut the treble by 12 dB an octave; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        cutoff_freq: The corner, in Hz.
        Q: The gain at the corner. The default gives Butterworth's flat response.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> lowpass_biquad(0.1 * torch.randn(2, 8000), 16000, 1000.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "cutoff_freq", cutoff_freq, Q)
    return run_section(waveform, biquads.design_mix(angle, q, 0.0, 0.0, 1.0), clamp)


def highpass_biquad(
    waveform: Tensor, sample_rate: int, cutoff_freq: float, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Cut the bass by 12 dB an octave; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        cutoff_freq: The corner, in Hz.
        Q: The gain at the corner. The default gives Butterworth's flat response.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> highpass_biquad(0.1 * torch.randn(2, 8000), 16000, 80.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "cutoff_freq", cutoff_freq, Q)
    return run_section(waveform, biquads.design_mix(angle, q, 1.0, 0.0, 0.0), clamp)


def bandpass_biquad(
    waveform: Tensor,
    sample_rate: int,
    central_freq: float,
    Q: float = 0.707,
    const_skirt_gain: bool = False,
    clamp: bool = True,
) -> Tensor:
    """Keep a band; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        central_freq: Its centre, in Hz.
        Q: The centre over the bandwidth.
        const_skirt_gain: Make the gain at the centre ``Q`` and not 1.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> bandpass_biquad(0.1 * torch.randn(2, 8000), 16000, 1000.0, Q=4.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "central_freq", central_freq, Q)
    section = biquads.design_skirt(angle, q) if const_skirt_gain else biquads.design_mix(angle, q, 0.0, 1.0, 0.0)
    return run_section(waveform, section, clamp)


def bandreject_biquad(
    waveform: Tensor, sample_rate: int, central_freq: float, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Remove a band; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        central_freq: Its centre, in Hz, where the gain is zero.
        Q: The centre over the bandwidth.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> bandreject_biquad(0.1 * torch.randn(2, 8000), 16000, 50.0, Q=10.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "central_freq", central_freq, Q)
    return run_section(waveform, biquads.design_mix(angle, q, 1.0, 0.0, 1.0), clamp)


def allpass_biquad(
    waveform: Tensor, sample_rate: int, central_freq: float, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Turn the phase and keep every level; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        central_freq: Where the phase is turned by half a cycle, in Hz.
        Q: Higher makes the turn more sudden.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> allpass_biquad(0.1 * torch.randn(2, 8000), 16000, 1000.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "central_freq", central_freq, Q)
    return run_section(waveform, biquads.design_mix(angle, q, 1.0, -1.0, 1.0), clamp)


def band_biquad(
    waveform: Tensor, sample_rate: int, central_freq: float, Q: float = 0.707, noise: bool = False, clamp: bool = True
) -> Tensor:
    """Apply a resonator of two poles, as SoX's ``band`` does; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        central_freq: The resonance, in Hz.
        Q: The centre over the bandwidth.
        noise: Keep the level of white noise, and not that of a tone at the resonance.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> band_biquad(0.1 * torch.randn(2, 8000), 16000, 1000.0, Q=4.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "central_freq", central_freq, Q)
    return run_section(waveform, biquads.design_resonator(angle, q, noise), clamp)


def equalizer_biquad(
    waveform: Tensor, sample_rate: int, center_freq: float, gain: float, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Raise or lower a band; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        center_freq: Its centre, in Hz.
        gain: The change there, in decibels.
        Q: The centre over the bandwidth.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> equalizer_biquad(0.1 * torch.randn(2, 8000), 16000, 1000.0, 6.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "center_freq", center_freq, Q)
    return run_section(waveform, biquads.design_peak(angle, q, scalar("gain", gain, waveform, "decibels")), clamp)


def bass_biquad(
    waveform: Tensor, sample_rate: int, gain: float, central_freq: float = 100.0, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Raise or lower the bass with a shelf; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        gain: The change at 0 Hz, in decibels.
        central_freq: Where half of that change is made, in Hz.
        Q: Higher makes the step steeper, and beyond the default it overshoots.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> bass_biquad(0.1 * torch.randn(2, 8000), 16000, 6.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "central_freq", central_freq, Q)
    return run_section(
        waveform, biquads.design_shelf(angle, q, scalar("gain", gain, waveform, "decibels"), treble=False), clamp
    )


def treble_biquad(
    waveform: Tensor, sample_rate: int, gain: float, central_freq: float = 3000.0, Q: float = 0.707, clamp: bool = True
) -> Tensor:
    """Raise or lower the treble with a shelf; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: Samples per second.
        gain: The change at the Nyquist frequency, in decibels.
        central_freq: Where half of that change is made, in Hz.
        Q: Higher makes the step steeper, and beyond the default it overshoots.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> treble_biquad(0.1 * torch.randn(2, 8000), 16000, -6.0).shape
        torch.Size([2, 8000])
    """
    angle, q = _tuning(waveform, sample_rate, "central_freq", central_freq, Q)
    return run_section(
        waveform, biquads.design_shelf(angle, q, scalar("gain", gain, waveform, "decibels"), treble=True), clamp
    )


def deemph_biquad(waveform: Tensor, sample_rate: int, clamp: bool = True) -> Tensor:
    """Undo the pre-emphasis of a CD or DAT; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: 44100 or 48000.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> deemph_biquad(0.1 * torch.randn(2, 8000), 44100).shape
        torch.Size([2, 8000])
    """
    frequency, q, decibels = biquads.disc_deemphasis_shelf(whole_rate("sample_rate", sample_rate))
    return treble_biquad(waveform, sample_rate, decibels, frequency, q, clamp)


def riaa_biquad(waveform: Tensor, sample_rate: int, clamp: bool = True) -> Tensor:
    """Apply the RIAA curve for playing vinyl records, which leaves 1 kHz as it is; see :func:`biquad`.

    Args:
        waveform: Samples, ``(..., time)``.
        sample_rate: 44100, 48000, 88200 or 96000.
        clamp: Clip the result to [-1, 1].

    Example:
        >>> riaa_biquad(0.1 * torch.randn(2, 8000), 48000).shape
        torch.Size([2, 8000])
    """
    b0, b1, b2, a0, a1, a2 = biquads.riaa_section(whole_rate("sample_rate", sample_rate))
    return biquad(waveform, b0, b1, b2, a0, a1, a2, clamp)
