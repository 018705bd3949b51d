"""Resampling whose backward pass is resampling too.

The transpose of a banded matrix is banded, with the two rates swapped. Applying it directly is faster than autograd's
way back through the overlapping views, and keeps nothing but the kernel.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._kernels import dispatch
from sonograd._kernels.resample.reference import interpolate_dense, interpolate_reference, transposed

__all__ = ["interpolate", "interpolate_dense"]

_NAME = "resample"


def _forward_shape(signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor:
    return signal.new_empty(signal.shape[0], length)


_ARGUMENTS = "Tensor kernel, int n_in, int n_out, SymInt length"
dispatch.define(_NAME, f"resample_forward(Tensor signal, {_ARGUMENTS}) -> Tensor", _forward_shape)
dispatch.define(_NAME, f"resample_backward(Tensor upstream, {_ARGUMENTS}) -> Tensor", _forward_shape)


class _Banded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int, is_fused: bool) -> Any:
        ctx.save_for_backward(kernel)
        ctx.sizes, ctx.is_fused = (n_in, n_out, signal.shape[1]), is_fused
        if is_fused:
            return torch.ops.sonograd.resample_forward(signal, kernel, n_in, n_out, length)
        # A Function must not return a view, or its result could not be changed in place.
        return interpolate_reference(signal, kernel, n_in, n_out, length).detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (kernel,), (n_in, n_out, length) = ctx.saved_tensors, ctx.sizes
        if ctx.is_fused and not dispatch.backward_needs_reference(upstream):
            gradient = torch.ops.sonograd.resample_backward(upstream, kernel, n_in, n_out, length)
        else:  # this is plain PyTorch and linear in upstream, so it can be differentiated and batched as it is
            gradient = interpolate_reference(upstream, transposed(kernel, n_in, n_out), n_out, n_in, length)
        return gradient, None, None, None, None, None


def _try_faster(signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor | None:
    """``interpolate_reference``, or ``None`` if there is no faster route. A kernel that is being trained has none."""
    is_plain = dispatch.may_leave_reference(signal, kernel) and not dispatch.needs_gradient(kernel)
    if not is_plain or kernel.shape[1] % 2 or kernel.numel() == 0:
        return None
    work = 4 * signal.shape[0] * max(signal.shape[1], length)
    is_fused = dispatch.use_kernel(_NAME, (), signal, kernel, work=work)
    outputs: Tensor | None = None
    if not dispatch.needs_gradient(signal):
        outputs = torch.ops.sonograd.resample_forward(signal, kernel, n_in, n_out, length) if is_fused else None
    elif is_fused or (not torch.compiler.is_compiling() and dispatch.is_large(work)):
        outputs = _Banded.apply(signal, kernel, n_in, n_out, length, is_fused)
    return outputs


def interpolate(signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor:
    """``interpolate_reference``, by the fastest route."""
    if not torch.jit.is_scripting():
        outputs = _try_faster(signal, kernel, n_in, n_out, length)
        if outputs is not None:
            return outputs
    return interpolate_reference(signal, kernel, n_in, n_out, length)
