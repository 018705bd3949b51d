"""Griffin-Lim iterations that keep one waveform each for the backward pass, and compute their spectra again.

A kernel does an iteration's *projection*: it takes the STFT ``X`` of a waveform, puts the given magnitude ``m`` on each
direction ``u = X / abs(X)``, transforms back, and adds up the windowed frames. With ``G`` the gradient of ``m u``, that
of ``m`` is ``Re(G conj(u))``, and that of ``X`` is ``i u Im(G conj(u)) m / abs(X)``. Where no kernel serves, the
reference is run again, one iteration at a time.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sonograd._core.framing import as_rows
from sonograd._core.stft import inverse_gain
from sonograd._kernels import dispatch, fft_plan
from sonograd._kernels.griffin_lim.reference import Settings, advance, iterate_reference, look_ahead, pull

__all__ = ["Settings", "iterate", "iterate_detached"]


_NAME = "griffin_lim"


def _backward_shape(upstream: Tensor, signal: Tensor, magnitude: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    return signal.new_empty(signal.shape), signal.new_empty(magnitude.shape)


# The signal is (row, time), and the magnitude (row, frame, bin).
_ARGUMENTS = "Tensor signal, Tensor magnitude, Tensor window, int n_fft, int hop_length"
dispatch.define(_NAME, f"projection_forward({_ARGUMENTS}) -> Tensor", dispatch.shape_of_first)
dispatch.define(_NAME, f"projection_backward(Tensor upstream, {_ARGUMENTS}) -> (Tensor, Tensor)", _backward_shape)


def _gain(signal: Tensor, magnitude: Tensor, window: Tensor, settings: Settings) -> Tensor:
    n_fft, length = settings.n_fft, signal.shape[1]
    return inverse_gain(window, n_fft, settings.hop_length, magnitude.shape[1], n_fft // 2, length)


def _fused_steps(
    latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each iteration, the waveform that it projected, and then the latest and the one before."""
    gain = _gain(latest, magnitude, window, settings)
    for _ in range(n_iter):
        ahead = look_ahead(latest, before, settings)
        latest, before = torch.ops.sonograd.projection_forward(ahead, magnitude, window, *settings[:2]) * gain, latest
        yield ahead, latest, before


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        latest: Tensor,
        before: Tensor,
        magnitude: Tensor,
        window: Tensor,
        settings: Settings,
        n_iter: int,
        keep: bool,
    ) -> Tensor:
        saved = [latest, before, magnitude, window]
        for ahead, waveform, _ in _fused_steps(latest, before, magnitude, window, settings, n_iter):
            latest = waveform
            if keep:
                saved.append(ahead)
        ctx.save_for_backward(*saved)
        ctx.settings = settings
        return latest

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (latest, before, magnitude, window, *trail), settings = ctx.saved_tensors, ctx.settings
        if dispatch.backward_needs_reference(upstream):

            def reference(latest: Tensor, before: Tensor, magnitude: Tensor) -> Tensor:
                return iterate_reference(latest, before, magnitude.mT, window, settings, len(trail))[0]

            return (*dispatch.differentiate(reference, (latest, before, magnitude), upstream), None, None, None, None)

        gain, backward = _gain(latest, magnitude, window, settings), torch.ops.sonograd.projection_backward
        of_latest, of_before, of_magnitude = upstream, torch.zeros_like(upstream), torch.zeros_like(magnitude)
        for ahead in reversed(trail):
            of_ahead, share = backward(of_latest * gain, ahead, magnitude, window, *settings[:2])
            # What was "before" to the later iteration is "latest" to this one.
            of_latest, of_before = of_before + of_ahead, -pull(settings) * of_ahead
            of_magnitude = of_magnitude.add_(share)
        return of_latest, of_before, of_magnitude, None, None, None, None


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
        dispatch.needs_gradient(latest, magnitude, window)
        and not torch.compiler.is_compiling()
        and dispatch.may_leave_reference(latest, magnitude, window)
    )


def _is_served(latest: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int) -> bool:
    supported = n_iter > 0 and settings.n_fft in fft_plan.SIZES and not window.requires_grad
    return supported and dispatch.use_kernel(
        _NAME, (settings.n_fft,), latest, magnitude, window, work=4 * n_iter * latest.numel()
    )


def _in_rows(latest: Tensor, before: Tensor, magnitude: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return as_rows(latest), as_rows(before), magnitude.mT[None].flatten(0, -3).contiguous()


def _iterate_fused(
    latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
) -> Tensor:
    keep = dispatch.needs_gradient(latest, before, magnitude)
    waveform: Tensor = _Fused.apply(*_in_rows(latest, before, magnitude), window, settings, n_iter, keep)
    return waveform.view(latest.shape)


def iterate_detached(
    latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
) -> tuple[Tensor, Tensor]:
    """``iterate_reference`` without a gradient, by the fastest route."""
    latest, before, magnitude, window = latest.detach(), before.detach(), magnitude.detach(), window.detach()
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _is_served(latest, magnitude, window, settings, n_iter):
            for _, newer, older in _fused_steps(*_in_rows(latest, before, magnitude), window, settings, n_iter):
                latest, before = newer.view(latest.shape), older.view(latest.shape)
            return latest, before
    return iterate_reference(latest, before, magnitude, window, settings, n_iter)


def iterate(
    latest: Tensor, before: Tensor, magnitude: Tensor, window: Tensor, settings: Settings, n_iter: int
) -> Tensor:
    """The waveform ``n_iter`` iterations after ``before`` and ``latest``."""
    if not torch.jit.is_scripting():
        if _is_served(latest, magnitude, window, settings, n_iter):
            return _iterate_fused(latest, before, magnitude, window, settings, n_iter)
        if n_iter > 0 and _should_recompute(latest, magnitude, window):
            waveform: Tensor = _Recomputed.apply(latest, before, magnitude, window, settings, n_iter)
            return waveform
    return iterate_reference(latest, before, magnitude, window, settings, n_iter)[0]
