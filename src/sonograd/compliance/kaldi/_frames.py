"""From samples to windowed frames, in the order of Kaldi's steps."""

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
from sonograd._core.framing import emphasise, fit_length, pad, unfold, without_mean
from sonograd._core.graphs import is_for_onnx, precomputed
from sonograd._core.precision import widen, widest_dtype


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


def first_sample(sizes: Sizes) -> int:
    """Where the first frame begins. Unless the edges are snipped, each frame is centred on its hop."""
    return 0 if sizes.snip_edges else sizes.hop // 2 - sizes.frame // 2


def check_steps(steps: Conditioning) -> None:
    """Check what is to be done to each frame."""
    check_finite("dither", steps.dither)
    check_range("preemphasis_coefficient", steps.preemphasis_coefficient, 0, 1)
    check_choice("window_type", steps.window_type, window_types())
    check_finite("blackman_coeff", steps.blackman_coeff)


def extend(samples: Tensor, sizes: Sizes, lengths: Tensor | None) -> Tensor:
    """The clip with the edges that its frames need, so that they are all those that lie within the result."""
    if sizes.snip_edges:
        return padded.keep(samples, lengths)
    start = first_sample(sizes)
    overhang = start + sizes.frame - least_length(sizes)
    mirrored = padded.pad(samples, max(-start, 0), max(overhang, 0), "symmetric", lengths)
    return pad(mirrored, min(-start, 0), min(overhang, 0), "constant") if start > 0 or overhang < 0 else mirrored


def cut_frames(samples: Tensor, sizes: Sizes, steps: Conditioning, lengths: Tensor | None) -> Tensor:
    """The frames ``(..., frame, sample)``, dithered and freed of their means."""
    if not is_for_onnx() and samples.shape[-1] < least_length(sizes):
        frames = fit_length(samples, sizes.frame)[..., None, :][..., :0, :]
    else:
        frames = unfold(extend(samples, sizes, lengths), sizes.frame, sizes.hop)
    if steps.dither != 0:
        frames = frames + steps.dither * torch.randn(frames.shape, dtype=frames.dtype, device=frames.device)
    return without_mean(frames) if steps.remove_dc_offset else frames


@precomputed
def design_window(sizes: Sizes, steps: Conditioning, dtype: torch.dtype, device: torch.device) -> Tensor:
    """All of Kaldi's windows are symmetric, and are polynomials or powers of Hann's."""
    hann = torch.hann_window(sizes.frame, False, dtype=widest_dtype(device), device=device)
    if steps.window_type == "povey":
        window = hann**0.85
    elif steps.window_type == "hamming":
        window = 0.08 + 0.92 * hann
    elif steps.window_type == "blackman":
        window = hann - (4 - 8 * steps.blackman_coeff) * hann * (1 - hann)
    else:
        window = hann if steps.window_type == "hanning" else torch.ones_like(hann)
    return window.to(dtype)


def shape_frames(frames: Tensor, sizes: Sizes, steps: Conditioning) -> Tensor:
    """The frames, pre-emphasised and windowed."""
    return emphasise(frames, steps.preemphasis_coefficient) * design_window(sizes, steps, frames.dtype, frames.device)


def floored_log(x: Tensor) -> Tensor:
    """Kaldi's logarithm. Its gradient is zero below the floor."""
    return x.clamp_min(epsilon()).log()


def log_energy(frames: Tensor, energy_floor: float) -> Tensor:
    """``(..., frame, 1)``."""
    check_non_negative("energy_floor", energy_floor)
    return floored_log(frames.square().sum(-1, keepdim=True).clamp_min(energy_floor))
