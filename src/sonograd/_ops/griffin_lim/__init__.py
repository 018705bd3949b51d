"""Iterations of fast Griffin-Lim, which keep one waveform each for the backward pass and compute their spectra again.

The algorithm (Perraudin, Balazs and Søndergaard, 2013) takes its next phase from ``c + momentum * (c - c_before)``,
where ``c`` is the STFT of the latest waveform. The STFT is linear and a phase ignores scale, so that is the phase of
the STFT of ``waveform - momentum / (1 + momentum) * waveform_before``: the state is two waveforms, and no spectrum.

A kernel does an iteration's *projection*: it takes the STFT ``X`` of a waveform, puts the given magnitude ``m`` on each
direction ``u = X / abs(X)``, transforms back, and adds up the windowed frames. With ``G`` the gradient of ``m u``, that
of ``m`` is ``Re(G conj(u))``, and that of ``X`` is ``i u Im(G conj(u)) m / abs(X)``. The trail is the waveforms that
were projected.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sonograd._core import safe
from sonograd._core.framing import Framing, full_window
from sonograd._core.modes import needs_gradient
from sonograd._ops.istft import istft
from sonograd._ops.stft import stft, transform
from sonograd._runtime.backend import backend
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Call, Job, Passes, differentiate, fused, room_like
from sonograd._runtime.layout import can_lay_out, count_work


class Iterations(NamedTuple):
    """How many there are, and ``momentum / (1 + momentum)``."""

    n_iter: int
    pull: float


def _project(signal: Tensor, magnitude: Tensor, window: Tensor, gain: Tensor, framing: Framing) -> Tensor:
    spectra = safe.with_magnitude(stft(signal, window, None, framing), magnitude)
    return istft(spectra.transpose(-1, -2), full_window(window, framing.size), gain, None, framing)


def run_forward(project: Callable[[Call, Tensor], Tensor], call: Call, result: Tensor, trail: Tensor | None) -> None:
    """Fill in the last state and the trail, given the means to project a waveform."""
    latest, before = call.state
    for i in range(call.iterations.n_iter):
        ahead = torch.add(latest, before, alpha=-call.iterations.pull, out=None if trail is None else trail[i])
        latest, before = project(call, ahead), latest
    torch.stack([latest, before], out=result)


def run_backward(
    project_back: Callable[..., Sequence[Tensor]],
    call: Call,
    upstream: Tensor,
    trail: Tensor,
    *gradients: Tensor | None,
) -> None:
    """Fill in the gradients. ``project_back(call, upstream, signal)`` gives those of a waveform and the tables."""
    of_latest, of_before = upstream
    totals = [total.zero_() for total in gradients[1:] if total is not None]
    for i in reversed(range(call.iterations.n_iter)):
        of_ahead, *shares = project_back(call, of_latest, trail[i])
        # What was "before" to the later iteration is "latest" to this one.
        of_latest, of_before = of_before + of_ahead, -call.iterations.pull * of_ahead
        for total, share in zip(totals, shares, strict=False):
            total.add_(share)
    if gradients[0] is not None:
        torch.stack([of_latest, of_before], out=gradients[0])


def _trail(call: Call) -> tuple[int, ...]:
    return call.iterations.n_iter, *call.state.shape[1:]


def _forward_by_hand(call: Call, trains: bool) -> tuple[Tensor, Tensor]:
    results = room_like(call.state), call.state.new_empty(_trail(call))
    with backend("reference"):  # so that the backward pass finds the very same spectra again
        run_forward(lambda call, signal: _project(signal, *call[1:-1]), call, *results)
    return results


def _backward_by_hand(call: Call, upstream: Tensor, trail: Tensor, wanted: list[bool]) -> list[Tensor]:
    def project_back(call: Call, of_projection: Tensor, signal: Tensor) -> Sequence[Tensor]:
        return differentiate(_project, [True, *wanted[1:]], of_projection, signal, *call[1:-1])

    gradients = [room_like(x) if is_wanted else None for x, is_wanted in zip(call, wanted, strict=False)]
    run_backward(project_back, call, upstream, trail, *gradients)
    return [gradient for gradient in gradients if gradient is not None]


def _by_hand(call: Call) -> Passes | None:
    """Where no kernel serves, the reference's projection is run again, one iteration at a time."""
    return Passes(_forward_by_hand, _backward_by_hand) if needs_gradient(*call[:4]) else None


def _job(call: Call) -> Job | None:
    n_fft = call.framing.size
    if not can_lay_out(call.state, call.window, call.framing, n_fft) or needs_gradient(call.window, call.gain):
        return None
    return Job(2 * call.iterations.n_iter * count_work(call.state, call.framing, n_fft), [(n_fft,)])


def _sample(draw: Draw, n_fft: int = 64) -> tuple[Any, ...]:
    latest, window, framing = draw.frames(n_fft)
    state, gain = torch.stack([latest, draw.noise(*latest.shape)]), draw.table(latest.shape[1])
    # A large magnitude on a bin that is nearly zero would magnify the rounding of its phase.
    sizes = transform(state[0] - 0.5 * state[1], window, None, framing, True).abs()
    return state, sizes * draw.table(*sizes.shape), window, gain, framing, Iterations(1, 0.5)


@fused(job=_job, trail=_trail, n_gradients=4, by_hand=_by_hand, sample=_sample)
def griffin_lim(
    state: Tensor, magnitude: Tensor, window: Tensor, gain: Tensor, framing: Framing, iterations: Iterations
) -> Tensor:
    """The state after one or more iterations: the latest waveform and the one before, ``(2, ..., time)``.

    The magnitude is ``(..., frame, bin)``, and ``gain`` is that of the inverse STFT.
    """
    latest, before = state[0], state[1]
    for _ in range(iterations.n_iter):
        latest, before = _project(latest.add(before, alpha=-iterations.pull), magnitude, window, gain, framing), latest
    return torch.stack([latest, before])
