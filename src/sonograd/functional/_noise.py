"""Mixing in noise."""

import torch
from torch import Tensor

from sonograd._core import safe
from sonograd._core.checks import check_broadcast, check_operand_device, check_real, check_tensor, check_waveform
from sonograd._core.precision import widen, widest
from sonograd._kernels.dispatch import can_read


def _energy(samples: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is not None:
        samples = torch.where(torch.arange(samples.shape[-1], device=samples.device) < lengths[..., None], samples, 0.0)
    # Extreme samples need float64 for their squares. Where a look at the sums is free, the rest are spared that copy.
    if samples.is_cpu and can_read(samples):
        energy = widen(samples).square().sum(-1)
        if torch.equal(energy, energy.clamp(1e-12, 1e12)):
            return widest(energy)
    return widest(samples).square().sum(-1)


def _check_beside(waveform: Tensor, name: str, other: Tensor, leading: list[int]) -> None:
    check_real(name, other)
    check_broadcast("waveform", list(waveform.shape[:-1]), name, leading)
    check_operand_device("waveform", waveform, name, other)


def add_noise(waveform: Tensor, noise: Tensor, snr: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Add noise, scaled to lie ``snr`` decibels below the waveform.

    Gradients reach all three, also through the scale. Where the waveform is silent, or the noise has a norm below
    1e-30, nothing is added and the scale has a zero gradient.

    Args:
        waveform: Samples, ``(..., time)``.
        noise: As many samples, with as many axes. The leading axes of all the arguments broadcast.
        snr: The ratio of their energies in decibels, ``(...)``.
        lengths: How many samples of each row count towards the energies, ``(...)``. Noise is added to the rest too.

    Returns:
        The sum, in the wider of the two signals' dtypes.

    Example:
        >>> add_noise(torch.ones(4), torch.tensor([5.0, -5.0, 5.0, -5.0]), torch.tensor(20.0))
        tensor([1.1000, 0.9000, 1.1000, 0.9000])
    """
    check_waveform("waveform", waveform)
    check_waveform("noise", noise)
    check_tensor("snr", snr)
    _check_beside(waveform, "noise", noise, list(noise.shape[:-1]))
    _check_beside(waveform, "snr", snr, list(snr.shape))
    if lengths is not None:
        check_tensor("lengths", lengths)
        _check_beside(waveform, "lengths", lengths, list(lengths.shape))
    if noise.shape[-1] != waveform.shape[-1]:
        raise ValueError(f"noise must have the {waveform.shape[-1]} samples of waveform, but got {noise.shape[-1]}")

    dtype = torch.promote_types(waveform.dtype, noise.dtype)
    samples, energy = widen(waveform.to(dtype)), _energy(waveform, lengths)
    least = max(safe.floor() ** 2, safe.smallest_normal(energy.dtype))
    balance = safe.power(safe.divide(energy, _energy(noise, lengths), least), 0.5)
    scale = balance * 10 ** (snr.to(balance.dtype) / -20)
    return torch.addcmul(samples, scale.to(samples.dtype)[..., None], noise.to(samples.dtype)).to(dtype)
