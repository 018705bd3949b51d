"""Recursive filters. The backward pass is the same recurrence, run from the end of the clip to its start.

Let ``w`` be the gradient of the output ``y``, filtered backward in time by ``1 / A``. The gradients are

    x[t]:  sum_k b[k] w[t + k]        b[k]:  sum_t x[t] w[t + k]        a[k]:  -sum_t y[t] w[t + k].

So ``x`` and ``y`` are kept only if the coefficients need a gradient.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.framing import fit_length
from sonograd._core.graphs import require_fixed, require_short
from sonograd._kernels import dispatch
from sonograd._kernels.iir.reference import iir_reference

_NAME = "iir"

#: There, one thread keeps the past outputs and the coefficients in its registers.
_MOST_ORDER_ON_CUDA = 32


def _backward_shape(upstream: Tensor, b: Tensor, *others: Any) -> Any:
    return upstream.new_empty(upstream.shape), b.new_empty(2, *b.shape)


dispatch.define(_NAME, "iir_forward(Tensor signal, Tensor b, Tensor a) -> Tensor", dispatch.shape_of_first)
dispatch.define(
    _NAME,
    "iir_backward(Tensor upstream, Tensor b, Tensor a, Tensor? signal, Tensor? outputs) -> (Tensor, Tensor)",
    _backward_shape,
)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor, b: Tensor, a: Tensor) -> Any:
        outputs = torch.ops.sonograd.iir_forward(signal, b, a)
        trains = b.requires_grad or a.requires_grad
        ctx.save_for_backward(b, a, *((signal, outputs) if trains else (None, None)))
        return outputs

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        b, a, signal, outputs = ctx.saved_tensors
        if not dispatch.backward_needs_reference(upstream):
            of_signal, of_coefficients = torch.ops.sonograd.iir_backward(upstream, b, a, signal, outputs)
            return of_signal, of_coefficients[0], of_coefficients[1]
        if signal is None:  # the filter is linear, so any signal gives the same gradient
            signal = torch.zeros(upstream.shape, dtype=upstream.dtype, device=upstream.device, requires_grad=True)
        return tuple(dispatch.differentiate(iir_reference, (signal, b, a), upstream))


def _is_served(signal: Tensor, b: Tensor, a: Tensor) -> bool:
    sizes = signal.element_size(), a.shape[1] - 1
    if not signal.is_cpu and sizes[1] > _MOST_ORDER_ON_CUDA:
        return False
    # Even over a short clip the reference takes a hundred operations, so the kernel pays early.
    return dispatch.use_kernel(_NAME, sizes, signal, b, a, work=32 * signal.numel(), wide=True)


def iir(signal: Tensor, b: Tensor, a: Tensor) -> Tensor:
    """Filter ``(batch, filter, time)`` with coefficients ``(filter, order + 1)``, by the fastest route."""
    if a.shape[-1] > 3:
        require_short("a filter above the second order, unlike sosfilt,", signal.shape[-1], 1 << 16, "samples")
    require_fixed("a recursive filter", [signal.shape[-1]])
    size = max(a.shape[1], 3)
    b, a = fit_length(b / a[:, :1], size), fit_length(a / a[:, :1], size)
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _is_served(signal, b, a):
            run = _Fused.apply if dispatch.needs_gradient(signal, b, a) else torch.ops.sonograd.iir_forward
            outputs: Tensor = run(dispatch.savable(signal) if dispatch.needs_gradient(b, a) else signal, b, a)
            return outputs
    return iir_reference(signal, b, a)
