"""Resampling whose backward pass is resampling too.

The transpose of a banded matrix is banded, with the two rates swapped. Applying it directly is faster than autograd's
way back through the overlapping views, and keeps nothing but the kernel.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._kernels import dispatch
from sonograd._kernels.resample.reference import interpolate_dense, interpolate_reference

__all__ = ["interpolate", "interpolate_dense"]


def _transposed(kernel: Tensor, n_in: int, n_out: int) -> Tensor:
    """The kernel of the transpose: for each input of a period, its weight in the outputs around it."""
    width = kernel.shape[1] // 2
    reach = -(-width * n_out // n_in) + 1
    inputs = torch.arange(n_in, device=kernel.device)[:, None]
    outputs = inputs * n_out // n_in + torch.arange(1 - reach, reach + 1, device=kernel.device)
    taps = inputs - (outputs * n_in // n_out - width + 1)
    within = taps.clamp(0, 2 * width - 1)
    return kernel[outputs % n_out, within] * (taps == within)


class _Banded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor:
        ctx.save_for_backward(kernel)
        ctx.sizes = n_in, n_out, signal.shape[1]
        # A Function must not return a view, or its result could not be changed in place.
        return interpolate_reference(signal, kernel, n_in, n_out, length).detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # This is plain PyTorch and linear in upstream, so it can be differentiated and batched as it is.
        (kernel,), (n_in, n_out, length) = ctx.saved_tensors, ctx.sizes
        gradient = interpolate_reference(upstream, _transposed(kernel, n_in, n_out), n_out, n_in, length)
        return gradient, None, None, None, None


def _should_transpose(signal: Tensor, kernel: Tensor) -> bool:
    needs_only_signal = torch.is_grad_enabled() and signal.requires_grad and not kernel.requires_grad
    return needs_only_signal and not torch.compiler.is_compiling() and dispatch.may_leave_reference(signal, kernel)


def interpolate(signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor:
    """``interpolate_reference``, by the fastest route."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _should_transpose(signal, kernel):
            outputs: Tensor = _Banded.apply(signal, kernel, n_in, n_out, length)
            return outputs
    return interpolate_reference(signal, kernel, n_in, n_out, length)
