"""The moments of the spectral losses, fused: no spectrogram is ever stored, and the backward pass computes them again.

The backward operator gives the gradient of one signal. The moments are symmetric but for ``y^2``, so it serves the
target too, with the signals swapped. With ``a`` the signal's own level, ``b`` the other's and ``g`` the gradient of
the four moments, the gradient of a bin ``X`` is ``X / a`` times

    2 g0 (a - b)  +  2 g1 a (for the target only)  +  g2 d'(ln A - ln B) / A  +  g3 sign(a - b),

divided by the number of bins in the row. ``d`` is the distance, and ``A`` and ``B`` are the levels as the logarithm
takes them. Where a floor holds, what passes through it is zero.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sonograd._kernels import dispatch, fft_plan
from sonograd._kernels.stft_loss.fields import FIELDS, to_fields
from sonograd._kernels.stft_loss.reference import N_MOMENTS, Resolution, moments_reference

_NAME = "stft_loss"


def _forward_shape(
    estimate: Tensor, target: Tensor, lengths: Tensor | None, n_fft: list[int], *fields: list[Any]
) -> Tensor:
    return estimate.new_empty(len(n_fft), estimate.shape[0], N_MOMENTS)


_ARGUMENTS = f"Tensor? lengths, {FIELDS}"
dispatch.define(_NAME, f"stft_loss_forward(Tensor estimate, Tensor target, {_ARGUMENTS}) -> Tensor", _forward_shape)
dispatch.define(
    _NAME,
    f"stft_loss_backward(Tensor upstream, Tensor signal, Tensor other, bool is_target, {_ARGUMENTS}) -> Tensor",
    dispatch.shape_of_gradient,
)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        estimate: Tensor,
        target: Tensor,
        resolutions: Sequence[Resolution],
        lengths: Tensor | None,
        fields: list[list[Any]],
    ) -> Any:
        ctx.save_for_backward(estimate, target, lengths)
        ctx.resolutions, ctx.fields = resolutions, fields
        return torch.ops.sonograd.stft_loss_forward(estimate, target, lengths, *fields)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        estimate, target, lengths = ctx.saved_tensors
        if dispatch.backward_needs_reference(upstream):

            def reference(estimate: Tensor, target: Tensor) -> Tensor:
                return moments_reference(estimate, target, ctx.resolutions, lengths)

            return (*dispatch.differentiate(reference, (estimate, target), upstream), None, None, None)

        backward, fields = torch.ops.sonograd.stft_loss_backward, ctx.fields
        of_estimate = backward(upstream, estimate, target, False, lengths, *fields) if ctx.needs_input_grad[0] else None
        of_target = backward(upstream, target, estimate, True, lengths, *fields) if ctx.needs_input_grad[1] else None
        return of_estimate, of_target, None, None, None


def _is_supported(resolution: Resolution) -> bool:
    plain = resolution.bank is None and resolution.edges is None and not (resolution.fit_scale or resolution.use_power)
    return plain and resolution.n_fft in fft_plan.SIZES and not resolution.window.requires_grad


def moments(
    estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], lengths: Tensor | None = None
) -> Tensor:
    """``moments_reference``, by the fastest route. The kernels rely on ``lengths`` being from 1 to the rows' size."""
    supported = [_is_supported(resolution) for resolution in resolutions]
    if any(supported) and not all(supported):
        return torch.cat([moments(estimate, target, [resolution], lengths) for resolution in resolutions])
    sizes = tuple(resolution.n_fft for resolution in resolutions)
    if all(supported) and dispatch.use_kernel(_NAME, sizes, estimate, target):
        # The compiler refuses one tensor as two arguments of a Function.
        target = target.view_as(target) if target is estimate else target
        signals = dispatch.savable(estimate), dispatch.savable(target)
        fused: Tensor = _Fused.apply(*signals, resolutions, lengths, to_fields(resolutions))
        return fused
    return moments_reference(estimate, target, resolutions, lengths)
