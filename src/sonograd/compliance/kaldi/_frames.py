"""From samples to the levels of bins or bands, in the order of Kaldi's steps."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import (
    check_choice,
    check_count,
    check_finite,
    check_frequency,
    check_non_negative,
    check_positive,
    check_range,
    check_tensor,
    check_waveform,
)
from sonograd._core.convolution import next_power_of_2
from sonograd._core.framing import Framing, fit_length, least_length, unfold
from sonograd._core.graphs import checked_once, constant, is_for_onnx, precomputed
from sonograd._core.limits import check_limit
from sonograd._core.precision import widen, widest_dtype
from sonograd._ops.bands import Cleaning, Level, bands, cleaned


class Steps(NamedTuple):
    """Where the frames lie, and what is done to each before its transform."""

    framing: Framing
    dither: float
    cleaning: Cleaning
    window_type: str
    blackman_coeff: float
    #: Whether the energy is taken before pre-emphasis and the window.
    raw_energy: bool


def epsilon() -> float:
    """Kaldi's floor under every logarithm: the spacing of float32 at 1."""
    return 2.0**-23


def window_types() -> list[str]:
    """The windows that have a name."""
    return ["hamming", "hanning", "povey", "rectangular", "blackman"]


@checked_once
def kaldi_framing(sample_frequency: float, frame_length: float, frame_shift: float, snip_edges: bool) -> Framing:
    """The framing for durations in milliseconds."""
    check_frequency("sample_frequency", sample_frequency)
    check_positive("frame_length", frame_length)
    check_positive("frame_shift", frame_shift)
    check_limit("frame_length, in samples,", sample_frequency * frame_length * 0.001, "frame")
    check_limit("frame_shift, in samples,", sample_frequency * frame_shift * 0.001, "samples")
    size, hop = int(sample_frequency * frame_length * 0.001), int(sample_frequency * frame_shift * 0.001)
    if size < 2:
        raise ValueError(
            f"frame_length must be at least two samples ({2000 / sample_frequency}), but got {frame_length}"
        )
    if hop < 1:
        raise ValueError(f"frame_shift must be at least one sample ({1000 / sample_frequency}), but got {frame_shift}")
    size, hop = constant(size), constant(hop)
    if snip_edges:
        return Framing(size, hop, 0, 0, "constant", 0)
    # Each frame is centred on its hop, and half a hop is enough for one.
    left = size // 2 - hop // 2
    return Framing(size, hop, left, size - left - (hop - hop // 2), "symmetric", 0)


@checked_once
def check_steps(
    framing: Framing,
    round_to_power_of_two: bool,
    dither: float,
    remove_dc_offset: bool,
    preemphasis_coefficient: float,
    window_type: str,
    blackman_coeff: float,
    raw_energy: bool,
) -> Steps:
    """The record of these arguments."""
    if framing.size % 2 == 1 and not round_to_power_of_two:
        raise ValueError(
            f"frame_length must be an even number of samples unless it is rounded up, but got {framing.size}"
        )
    check_finite("dither", dither)
    check_range("preemphasis_coefficient", preemphasis_coefficient, 0, 1)
    check_choice("window_type", window_type, window_types())
    check_finite("blackman_coeff", blackman_coeff)
    n_fft = next_power_of_2(framing.size) if round_to_power_of_two else framing.size
    cleaning = Cleaning(n_fft, remove_dc_offset, float(preemphasis_coefficient))
    return Steps(framing, float(dither), cleaning, window_type, float(blackman_coeff), raw_energy)


def pick_channel(waveform: Tensor, channel: int) -> Tensor:
    """One channel of ``(..., channel, time)``, in its working precision."""
    check_tensor("waveform", waveform, 2, "(..., channel, time)")
    check_waveform("waveform", waveform)
    channel = check_count("channel", channel, "bands")
    if channel >= waveform.shape[-2]:
        raise ValueError(f"channel must be below the {waveform.shape[-2]} channels of waveform, but got {channel}")
    return widen(waveform.select(-2, channel))


@precomputed
def _design_window(steps: Steps, dtype: torch.dtype, device: torch.device) -> Tensor:
    """All of Kaldi's windows are symmetric, and are polynomials or powers of Hann's."""
    hann = torch.hann_window(steps.framing.size, False, dtype=widest_dtype(device), device=device)
    if steps.window_type == "povey":
        window = hann**0.85
    elif steps.window_type == "hamming":
        window = 0.08 + 0.92 * hann
    elif steps.window_type == "blackman":
        window = hann - (4 - 8 * steps.blackman_coeff) * hann * (1 - hann)
    else:
        window = hann if steps.window_type == "hanning" else torch.ones_like(hann)
    return window.to(dtype)


def floored_log(x: Tensor) -> Tensor:
    """Kaldi's logarithm. Its gradient is zero below the floor."""
    return x.clamp_min(epsilon()).log()


def analyse(
    samples: Tensor,
    steps: Steps,
    lengths: Tensor | None,
    bank: Tensor | None,
    use_power: bool,
    energy_floor: float | None,
) -> tuple[Tensor, Tensor | None]:
    """The levels ``(..., frame, band)``, or those of the bins if there is no bank; and with a floor, the log energy."""
    framing, cleaning, size, hop = steps.framing, steps.cleaning, steps.framing.size, steps.framing.hop
    # A clip that has no frame is given one, which is dropped at the end.
    is_short = not is_for_onnx() and samples.shape[-1] < least_length(framing)
    signal = fit_length(samples, size) if is_short else padded.extend(samples, framing, lengths)
    ends = None if lengths is None or is_short else (lengths + framing.left + framing.right).clamp_min(0)
    if steps.dither != 0 and not is_short:  # each frame draws its own noise, so the frames are laid end to end
        frames = unfold(signal, size, hop)
        signal = (frames + steps.dither * torch.randn(frames.shape, dtype=frames.dtype, device=frames.device)).flatten(
            -2
        )
        hop, ends = size, None

    window, level = _design_window(steps, samples.dtype, samples.device), Level(2.0 if use_power else 1.0, 0.0, 0.0)
    if bank is not None:
        bank = bank.to(samples.dtype)
    levels = bands(signal, window, bank, ends, Framing(size, hop, 0, 0, "constant", 0), level, cleaning)
    if energy_floor is None:
        return levels[..., :0, :] if is_short else levels, None
    check_non_negative("energy_floor", energy_floor, "factor")
    frames = cleaned(unfold(signal, size, hop), cleaning.remove_mean, 0.0 if steps.raw_energy else cleaning.emphasis)
    energy = floored_log(
        (frames if steps.raw_energy else frames * window).square().sum(-1, keepdim=True).clamp_min(float(energy_floor))
    )
    return (levels[..., :0, :], energy[..., :0, :]) if is_short else (levels, energy)
