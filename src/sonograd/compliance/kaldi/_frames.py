"""From samples to spectra, in the order of Kaldi's steps."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import (
    check_choice,
    check_finite,
    check_integer,
    check_non_negative,
    check_positive,
    check_range,
    check_tensor,
    check_waveform,
)
from sonograd._core.convolution import next_power_of_2
from sonograd._core.framing import fit_length, pad
from sonograd._core.precision import widen, widest_dtype
from sonograd._core.stft import fft


class Sizes(NamedTuple):
    """The framing, in samples."""

    frame: int
    hop: int
    n_fft: int
    snip_edges: bool


class Conditioning(NamedTuple):
    """What is done to each frame before its transform."""

    dither: float
    remove_dc_offset: bool
    preemphasis_coefficient: float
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


def count_samples(
    sample_frequency: float, frame_length: float, frame_shift: float, round_to_power_of_two: bool, snip_edges: bool
) -> Sizes:
    """The framing for durations in milliseconds."""
    check_positive("sample_frequency", sample_frequency)
    check_positive("frame_length", frame_length)
    check_positive("frame_shift", frame_shift)
    frame, hop = int(sample_frequency * frame_length * 0.001), int(sample_frequency * frame_shift * 0.001)
    if frame < 2:
        raise ValueError(
            f"frame_length must be at least two samples ({2000 / sample_frequency}), but got {frame_length}"
        )
    if hop < 1:
        raise ValueError(f"frame_shift must be at least one sample ({1000 / sample_frequency}), but got {frame_shift}")
    if frame % 2 == 1 and not round_to_power_of_two:
        raise ValueError(f"frame_length must be an even number of samples unless it is rounded up, but got {frame}")
    return Sizes(frame, hop, next_power_of_2(frame) if round_to_power_of_two else frame, snip_edges)


def pick_channel(waveform: Tensor, channel: int) -> Tensor:
    """One channel of ``(..., channel, time)``, in its working precision."""
    check_tensor("waveform", waveform, 2, "(..., channel, time)")
    check_waveform("waveform", waveform)
    check_integer("channel", channel, -1)
    if max(channel, 0) >= waveform.shape[-2]:
        raise ValueError(f"channel must be below the {waveform.shape[-2]} channels of waveform, but got {channel}")
    return widen(waveform.select(-2, max(channel, 0)))


def least_length(sizes: Sizes) -> int:
    """The shortest clip that has a frame. Every hop beyond it adds one."""
    return sizes.frame if sizes.snip_edges else sizes.hop - sizes.hop // 2


def _frames(samples: Tensor, sizes: Sizes, lengths: Tensor | None) -> Tensor:
    count = (samples.shape[-1] - least_length(sizes)) // sizes.hop + 1
    if count <= 0:
        return fit_length(samples, sizes.frame)[..., None, :][..., :0, :]
    if sizes.snip_edges:
        samples = padded.keep(samples, lengths)
    else:  # each frame is centred on its hop
        start = sizes.hop // 2 - sizes.frame // 2
        overhang = start + sizes.frame - least_length(sizes)
        samples = padded.pad(samples, max(-start, 0), max(overhang, 0), "symmetric", lengths)[..., max(start, 0) :]
    return samples.unfold(-1, sizes.frame, sizes.hop)[..., :count, :]


def _window(frames: Tensor, window_type: str, blackman_coeff: float) -> Tensor:
    """All of Kaldi's windows are symmetric, and are polynomials or powers of Hann's."""
    check_choice("window_type", window_type, window_types())
    check_finite("blackman_coeff", blackman_coeff)
    hann = torch.hann_window(frames.shape[-1], False, dtype=widest_dtype(frames.device), device=frames.device)
    if window_type == "povey":
        return hann**0.85
    if window_type == "hamming":
        return 0.08 + 0.92 * hann
    if window_type == "blackman":
        return hann - (4 - 8 * blackman_coeff) * hann * (1 - hann)
    return hann if window_type == "hanning" else torch.ones_like(hann)


def analyse(samples: Tensor, sizes: Sizes, steps: Conditioning, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """The spectra ``(..., frame, n_fft // 2 + 1)``, and the frames whose energy counts."""
    check_finite("dither", steps.dither)
    check_range("preemphasis_coefficient", steps.preemphasis_coefficient, 0, 1)
    raw = _frames(samples, sizes, lengths)
    if steps.dither != 0:
        raw = raw + steps.dither * torch.randn(raw.shape, dtype=raw.dtype, device=raw.device)
    if steps.remove_dc_offset:
        raw = raw - raw.mean(-1, keepdim=True)
    emphasised = torch.add(raw, pad(raw[..., :-1], 1, 0, "replicate"), alpha=-steps.preemphasis_coefficient)
    windowed = emphasised * _window(raw, steps.window_type, steps.blackman_coeff).to(raw.dtype)
    return fft(fit_length(windowed, sizes.n_fft)), raw if steps.raw_energy else windowed


def floored_log(x: Tensor) -> Tensor:
    """Kaldi's logarithm. Its gradient is zero below the floor."""
    return x.clamp_min(epsilon()).log()


def log_energy(frames: Tensor, energy_floor: float) -> Tensor:
    """``(..., frame, 1)``."""
    check_non_negative("energy_floor", energy_floor)
    return floored_log(frames.square().sum(-1, keepdim=True).clamp_min(energy_floor))
