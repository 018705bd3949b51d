"""The delay line of the flanger and the phaser. It is linear, so the backward pass is its transpose."""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.graphs import require_fixed
from sonograd._kernels import dispatch
from sonograd._kernels.delay_line.reference import delay_line_reference

_NAME = "delay_line"

_LINE = "Tensor lags, Tensor weights, float feedback"
dispatch.define(_NAME, f"delay_line_forward(Tensor signal, {_LINE}) -> Tensor", dispatch.shape_of_first)
dispatch.define(_NAME, f"delay_line_backward(Tensor upstream, {_LINE}) -> Tensor", dispatch.shape_of_first)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor, lags: Tensor, weights: Tensor, feedback: float, reach: int) -> Any:
        ctx.save_for_backward(signal, lags, weights)
        ctx.feedback, ctx.reach = feedback, reach
        return torch.ops.sonograd.delay_line_forward(signal, lags, weights, feedback)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        signal, lags, weights = ctx.saved_tensors
        if dispatch.backward_needs_reference(upstream):

            def reference(signal: Tensor) -> Tensor:
                return delay_line_reference(signal, lags, weights, ctx.feedback, ctx.reach)

            (gradient,) = dispatch.differentiate(reference, [signal], upstream)
        else:
            gradient = torch.ops.sonograd.delay_line_backward(upstream, lags, weights, ctx.feedback)
        return gradient, None, None, None, None


def delay_line(signal: Tensor, lags: Tensor, weights: Tensor, feedback: float, reach: int) -> Tensor:
    """``delay_line_reference``, by the fastest route."""
    require_fixed("a delay line", [signal.shape[-1]])
    if not torch.jit.is_scripting():  # noqa: SIM102
        if dispatch.use_cpu_kernel(_NAME, signal):
            readings: Tensor = _Fused.apply(dispatch.savable(signal), lags, weights, float(feedback), reach)
            return readings
    return delay_line_reference(signal, lags, weights, feedback, reach)
