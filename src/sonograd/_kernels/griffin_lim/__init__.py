"""Griffin-Lim iterations that keep one waveform each for the backward pass, and compute their spectra again."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from sonograd._kernels import dispatch
from sonograd._kernels.griffin_lim.reference import Settings, advance, iterate_reference

__all__ = ["Settings", "iterate", "iterate_reference"]


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
    ) -> Tensor:
        trail = [before, latest]
        for _ in range(n_iter):
            trail.append(advance(trail[-1], trail[-2], magnitude, window, settings))
        ctx.save_for_backward(magnitude, window, *trail[:-1])
        ctx.settings, ctx.n_iter = settings, n_iter
        return trail[-1]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        magnitude, window, *trail = ctx.saved_tensors
        if dispatch.backward_needs_reference(upstream):

            def reference(latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor) -> Tensor:
                return iterate_reference(latest, before, magnitude, window, ctx.settings, ctx.n_iter)[0]

            inputs = (trail[1], trail[0], magnitude, window)
            return (*dispatch.differentiate(reference, inputs, upstream), None, None)

        step = partial(advance, settings=ctx.settings)
        magnitude, of_magnitude = magnitude.detach().requires_grad_(), torch.zeros_like(magnitude)
        window, of_window = window.detach().requires_grad_(ctx.needs_input_grad[3]), torch.zeros_like(window)
        of_latest, of_before = upstream, torch.zeros_like(upstream)
        for i in reversed(range(ctx.n_iter)):
            latest, before = (waveform.detach().requires_grad_() for waveform in (trail[i + 1], trail[i]))
            new = dispatch.differentiate(step, (latest, before, magnitude, window), of_latest)
            # What was "before" to the later iteration is "latest" to this one.
            of_latest, of_before = of_before + new[0], new[1]
            of_magnitude, of_window = of_magnitude + new[2], of_window + new[3]
        return of_latest, of_before, of_magnitude, of_window, None, None


def _should_recompute(latest: Tensor, magnitude: Tensor, window: Tensor) -> bool:
    # A compiler makes its own choice between saving and recomputing.
    return (
        torch.is_grad_enabled()
        and any(x.requires_grad for x in (latest, magnitude, window))
        and not torch.compiler.is_compiling()
        and dispatch.may_leave_reference(latest, magnitude, window)
    )


def iterate(
    latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
) -> Tensor:
    """The waveform ``n_iter`` iterations after ``before`` and ``latest``."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if n_iter > 0 and _should_recompute(latest, magnitude, window):
            waveform: Tensor = _Recomputed.apply(latest, before, magnitude, window, settings, n_iter)
            return waveform
    return iterate_reference(latest, before, magnitude, window, settings, n_iter)[0]
