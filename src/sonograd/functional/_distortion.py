"""Effects that bend or round each sample."""

import math

import torch
from torch import Tensor

from sonograd._core.checks import check_choice, check_finite, check_range, check_waveform
from sonograd._core.framing import as_rows, pad
from sonograd._core.modes import can_read
from sonograd._core.precision import restore, restore_clipped, scalar, widen
from sonograd._core.tables import brought_to
from sonograd.functional._biquads import biquad


def contrast(waveform: Tensor, enhancement_amount: float = 75.0) -> Tensor:
    """Make a clip sound louder by bending it along a sine, as SoX's ``contrast`` does.

    Args:
        waveform: Samples, ``(..., time)``.
        enhancement_amount: From 0 to 100. Even 0 bends it. Outside TorchScript it may be a tensor, which gets a
            gradient.

    Returns:
        The waveform, in its own dtype.

    Example:
        >>> contrast(torch.tensor([0.0, 0.5, 1.0]))
        tensor([0.0000, 0.7071, 1.0000])
    """
    check_waveform("waveform", waveform)
    if not isinstance(enhancement_amount, Tensor):
        check_range("enhancement_amount", enhancement_amount, 0, 100)
    elif enhancement_amount.is_cpu and can_read(enhancement_amount):
        check_range("enhancement_amount", float(enhancement_amount.detach()), 0, 100)
    angle = widen(waveform) * (math.pi / 2)
    depth = scalar("enhancement_amount", enhancement_amount, waveform).to(angle.dtype) / 750
    return restore((angle + (4 * angle).sin() * depth).sin(), waveform)


def dcshift(waveform: Tensor, shift: float, limiter_gain: float | None = None) -> Tensor:
    """Add a constant, and clip to [-1, 1]. A sample that is clipped or limited gets no gradient.

    Args:
        waveform: Samples, ``(..., time)``.
        shift: The constant.
        limiter_gain: If given, a sample that the shift would carry more than this past full scale is instead set to
            the level at which that begins, ``1 - abs(shift) + limiter_gain`` on the side of the shift.

    Returns:
        The waveform, in its own dtype.

    Example:
        >>> dcshift(torch.tensor([-0.5, 0.0, 0.75]), 0.5)
        tensor([0.0000, 0.5000, 1.0000])
    """
    check_waveform("waveform", waveform)
    check_finite("shift", shift)
    samples = widen(waveform)
    shifted = (samples + shift).clamp(-1, 1)
    if limiter_gain is not None and shift != 0:
        check_finite("limiter_gain", limiter_gain)
        side, level = 1.0 if shift > 0 else -1.0, 1 - (abs(shift) - limiter_gain)
        shifted = shifted.masked_fill(side * samples > level, float(side * level))
    return restore(shifted, waveform)


def overdrive(waveform: Tensor, gain: float = 20.0, colour: float = 20.0) -> Tensor:
    """Apply SoX's overdrive: a cubic soft clipper, whose offset is filtered out, mixed with the clean signal.

    The result is clipped to [-1, 1], and a sample that is clipped gets no gradient.

    Args:
        waveform: Samples, ``(..., time)``.
        gain: Decibels of gain before the clipper, usually from 0 to 100.
        colour: The offset before the clipper, in 200ths of full scale. It makes even harmonics.

    Returns:
        The waveform, in its own dtype.

    Example:
        >>> overdrive(0.1 * torch.randn(2, 8000), gain=30.0).shape
        torch.Size([2, 8000])
    """
    check_waveform("waveform", waveform)
    check_finite("gain", gain, "decibels")
    check_finite("colour", colour)
    clean = widen(waveform)
    driven = (clean * 10.0 ** (gain / 20) + colour / 200).clamp(-1, 1)
    distorted = biquad(driven - driven**3 / 3, 0.75, -0.75, 0.0, 1.0, -0.995, 0.0, clamp=False)
    return restore_clipped(clean / 2 + distorted, waveform)


def _draw_index(size: int) -> Tensor:
    """An index that is never the last, unless that is the only one. It is drawn as in torchaudio, on the CPU."""
    cpu = torch.device("cpu")
    return torch.randint(size - 1, [1], device=cpu) if size > 1 else torch.zeros([1], dtype=torch.int64, device=cpu)


def _sum_of_picks(rows: Tensor, count: int) -> Tensor:
    picks = [_draw_index(rows.shape[0]) * rows.shape[1] + _draw_index(rows.shape[1]) for _ in range(count)]
    return rows.detach().flatten()[brought_to(rows, torch.cat(picks))].sum()


def dither(waveform: Tensor, density_function: str = "TPDF", noise_shaping: bool = False) -> Tensor:
    """Round to 16 bits after adding an offset, as torchaudio does.

    The offset is not independent noise, so this does not mask the rounding as a mastering dither would. Rounding has
    a zero gradient.

    Args:
        waveform: Samples, ``(..., time)``.
        density_function: The offset, in steps of 16-bit audio. ``"TPDF"`` is one triangle from 0 to 1 and back over the
            whole clip. ``"RPDF"`` is a random sample of the batch less 0.5, and ``"GPDF"`` the sum of seven.
        noise_shaping: Add each sample's error to the next.

    Returns:
        The waveform, in its own dtype.

    Example:
        >>> dither(torch.tensor([0.0, 0.25])) * 2**15
        tensor([   0., 8192.])
    """
    check_waveform("waveform", waveform)
    check_choice("density_function", density_function, ["TPDF", "RPDF", "GPDF"])
    rows = as_rows(widen(waveform))
    if rows.numel() == 0:
        return waveform.clone()
    # The triangle has no use for its pick, but later draws stay in step with torchaudio's.
    offset = _sum_of_picks(rows, 7 if density_function == "GPDF" else 1)
    if density_function == "TPDF":
        offset = torch.bartlett_window(rows.shape[1], dtype=rows.dtype, device=rows.device)
    elif density_function == "RPDF":
        offset = offset - 0.5
    rounded = (rows * (2**15 - 2) + offset).round() / 2**15
    if noise_shaping:
        rounded = rounded + pad(rounded - rows, 1, -1, "constant")
    return restore(rounded.view_as(waveform), waveform)
