"""Mel and other bands, fused: the spectrogram is never stored, and the backward pass computes it again.

A band sums only the bins between its first and its last weight that is not zero. Those ranges are found from the bank
on each call, so a bank that was changed is served rightly, and a dense one is merely slower.

With ``g`` the gradient of a bin's level, which the transposed bank gives, that of the bin ``X`` is ``2 g X`` for a
power and ``g X / level`` for a root. It is zero where the floor holds, and where a root is zero.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._kernels import dispatch, fft_plan
from sonograd._kernels.bands.reference import Analysis, Cleaning, bands_reference
from sonograd._kernels.layout import Layout, lay_out

__all__ = ["Analysis", "Cleaning", "fused_bands", "is_served", "serves_frames"]

_NAME = "bands"


def _forward_shape(
    signal: Tensor, window: Tensor, bank: Tensor, lengths: Tensor | None, layout: Any, *others: Any
) -> Tensor:
    return signal.new_empty(signal.shape[0], Layout(*layout).n_frames, bank.shape[1])


_ARGUMENTS = (
    "Tensor signal, Tensor window, Tensor bank, Tensor? lengths, SymInt[] layout, int n_fft, bool cleans, "
    "bool use_power, float power_floor, float power_offset, float mean_weight, float emphasis"
)
dispatch.define(_NAME, f"bands_forward({_ARGUMENTS}) -> Tensor", _forward_shape)
dispatch.define(_NAME, f"bands_backward(Tensor upstream, {_ARGUMENTS}) -> Tensor", dispatch.shape_of_gradient)


def _settings(signal: Tensor, window: Tensor, analysis: Analysis) -> tuple[Any, ...]:
    """What follows the tensors in ``_ARGUMENTS``."""
    layout = lay_out(signal.shape[1], analysis.frame_size(window), analysis.hop_length, window.shape[0], analysis.edges)
    steps = analysis.cleaning or Cleaning(False, 0.0)
    numbers = (float(each) for each in (analysis.power_floor, analysis.power_offset, *steps))
    return list(layout), analysis.n_fft, analysis.cleaning is not None, analysis.use_power, *numbers


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        signal: Tensor,
        window: Tensor,
        bank: Tensor,
        lengths: Tensor | None,
        analysis: Analysis,
        settings: tuple[Any, ...],
    ) -> Any:
        ctx.save_for_backward(signal, window, bank, lengths)
        ctx.analysis, ctx.settings = analysis, settings
        return torch.ops.sonograd.bands_forward(signal, window, bank, lengths, *settings)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        signal, window, bank, lengths = ctx.saved_tensors
        if dispatch.backward_needs_reference(upstream):

            def reference(signal: Tensor) -> Tensor:
                return bands_reference(signal, window, bank, ctx.analysis, lengths)

            (gradient,) = dispatch.differentiate(reference, [signal], upstream)
        else:
            gradient = torch.ops.sonograd.bands_backward(upstream, signal, window, bank, lengths, *ctx.settings)
        return gradient, None, None, None, None, None


def serves_frames(signal: Tensor, win_length: int, analysis: Analysis, *tables: Tensor) -> bool:
    """Whether the kernel is to run, given tables that suit it."""
    is_padded_simply = analysis.edges.width == 0 or analysis.edges.mode in ("reflect", "constant")
    if not (is_padded_simply and analysis.n_fft in fft_plan.SIZES and 0 < win_length <= analysis.n_fft):
        return False
    return dispatch.use_kernel(_NAME, (analysis.n_fft, analysis.cleaning is not None), signal, *tables)


def is_served(signal: Tensor, window: Tensor, bank: Tensor, analysis: Analysis) -> bool:
    """The same for any tables. Those that are being trained take the reference."""
    fits = bank.dim() == 2 and bank.shape[0] == analysis.n_fft // 2 + 1 and bank.numel() > 0
    trains = dispatch.needs_gradient(window, bank)
    return fits and not trains and serves_frames(signal, window.shape[0], analysis, window, bank)


def fused_bands(signal: Tensor, window: Tensor, bank: Tensor, analysis: Analysis, lengths: Tensor | None) -> Tensor:
    """``bands_reference`` of a call that :func:`is_served`. The signal must have a frame, and fit ``lengths``."""
    settings = _settings(signal, window, analysis)
    if not dispatch.needs_gradient(signal):
        bands: Tensor = torch.ops.sonograd.bands_forward(signal, window, bank, lengths, *settings)
    else:
        bands = _Fused.apply(signal, window, bank, lengths, analysis, settings)
    return bands
