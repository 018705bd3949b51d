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
from sonograd._kernels.bands.reference import Analysis, bands_reference
from sonograd._kernels.layout import Layout, lay_out

__all__ = ["Analysis", "fused_bands", "is_served"]

_NAME = "bands"


def _forward_shape(
    signal: Tensor, window: Tensor, bank: Tensor, lengths: Tensor | None, layout: Any, *others: Any
) -> Tensor:
    return signal.new_empty(signal.shape[0], Layout(*layout).n_frames, bank.shape[1])


_ARGUMENTS = (
    "Tensor signal, Tensor window, Tensor bank, Tensor? lengths, SymInt[] layout, int n_fft, bool use_power, "
    "float power_floor, float power_offset"
)
dispatch.define(_NAME, f"bands_forward({_ARGUMENTS}) -> Tensor", _forward_shape)
dispatch.define(_NAME, f"bands_backward(Tensor upstream, {_ARGUMENTS}) -> Tensor", dispatch.shape_of_gradient)


def _arguments(
    signal: Tensor, window: Tensor, bank: Tensor, lengths: Tensor | None, analysis: Analysis
) -> tuple[Any, ...]:
    layout = lay_out(signal.shape[1], analysis.n_fft, analysis.hop_length, window.shape[0], analysis.edges)
    guard = float(analysis.power_floor), float(analysis.power_offset)
    return signal, window, bank, lengths, list(layout), analysis.n_fft, analysis.use_power, *guard


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, signal: Tensor, window: Tensor, bank: Tensor, lengths: Tensor | None, analysis: Analysis
    ) -> Any:
        ctx.save_for_backward(signal, window, bank, lengths)
        ctx.analysis = analysis
        return torch.ops.sonograd.bands_forward(*_arguments(signal, window, bank, lengths, analysis))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        signal, window, bank, lengths = ctx.saved_tensors
        if dispatch.backward_needs_reference(upstream):

            def reference(signal: Tensor) -> Tensor:
                return bands_reference(signal, window, bank, ctx.analysis, lengths)

            (gradient,) = dispatch.differentiate(reference, [signal], upstream)
        else:
            arguments = _arguments(signal, window, bank, lengths, ctx.analysis)
            gradient = torch.ops.sonograd.bands_backward(upstream, *arguments)
        return gradient, None, None, None, None


def is_served(signal: Tensor, window: Tensor, bank: Tensor, analysis: Analysis) -> bool:
    """Whether the kernel is to run. Tables that are being trained take the reference."""
    is_padded_simply = analysis.edges.width == 0 or analysis.edges.mode in ("reflect", "constant")
    fits = bank.dim() == 2 and bank.shape[0] == analysis.n_fft // 2 + 1 and bank.numel() > 0
    if not (is_padded_simply and fits and analysis.n_fft in fft_plan.SIZES and 0 < len(window) <= analysis.n_fft):
        return False
    if torch.is_grad_enabled() and (window.requires_grad or bank.requires_grad):
        return False
    return dispatch.use_kernel(_NAME, (analysis.n_fft,), signal, window, bank)


def fused_bands(signal: Tensor, window: Tensor, bank: Tensor, analysis: Analysis, lengths: Tensor | None) -> Tensor:
    """``bands_reference`` of a call that :func:`is_served`. The signal must have a frame, and fit ``lengths``."""
    if not (torch.is_grad_enabled() and signal.requires_grad):
        bands: Tensor = torch.ops.sonograd.bands_forward(*_arguments(signal, window, bank, lengths, analysis))
    else:
        bands = _Fused.apply(signal, window, bank, lengths, analysis)
    return bands
