"""The Snake activation, plain or between the two filters of ``oversampling``. Only the input is saved.

With the frequency ``a`` and the divisor ``b`` of a channel, the kernels take ``q = sin(a u) / b``, and then

    v = u + q sin(a u),     dv/du = 1 + 2 a q cos(a u),     dv/da = 2 u q cos(a u),     dv/db = -q^2.

Without ``beta``, ``b`` is ``a``, and ``q`` tends to ``u`` as that goes to zero. So nothing overflows or cancels if the
size of ``a`` is kept from falling below ``LEAST_FREQUENCY``. To the kernels, the plain activation is one between two
filters of a single tap.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.graphs import is_exported
from sonograd._core.precision import restore, widen
from sonograd._ops.snake.oversampling import Geometry, downsample, geometry, upsample
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Call, Job, Passes, differentiate, fused

LEAST_FREQUENCY = 2.0**-60

#: What BigVGAN adds to ``beta``.
DIVISOR_OFFSET = 1e-9

#: With more, the phases of a tile would not fit into a GPU's shared memory.
_MOST_RATIO, _MOST_TAPS = 8, 64

#: Below this angle, four terms of a series give ``sin(t) ** 2 / t`` to the precision of float64.
_SMALL_ANGLE = 0.03


def _squared_sine_over_angle(angle: Tensor) -> Tensor:
    """``sin(t) ** 2 / t``, with derivatives of any order at zero."""
    is_small = angle.abs() < _SMALL_ANGLE
    small, large = torch.where(is_small, angle, 0.0), torch.where(is_small, 1.0, angle)
    square = small.square()
    series = small * (1 - square * (1 / 3 - square * (2 / 45 - square / 315)))
    return torch.where(is_small, series, large.sin().square() / large)


def _activate(x: Tensor, alpha: Tensor, beta: Tensor | None) -> Tensor:
    if beta is not None:
        divisor = safe.raised(beta, DIVISOR_OFFSET)
    elif is_exported():  # the kernels' formula has a third as many steps
        alpha = divisor = alpha + (alpha.abs() < LEAST_FREQUENCY).to(alpha.dtype) * (2 * LEAST_FREQUENCY)
    else:
        return x + x * _squared_sine_over_angle(alpha * x)
    sine = (alpha * x).sin()
    return x + sine * (sine / divisor)


def geometry_of(call: Call) -> Geometry:
    """Where the taps of the call's filters fall. The plain activation has one."""
    return geometry(call.ratio, 1 if call.up is None else call.up.shape[0])


def _job(call: Call) -> Job | None:
    if call.up is None:
        return Job(4 * call.x.numel(), [(1, 1)])
    taps = call.up.shape[0]
    fits = call.up.shape == call.down.shape and call.ratio <= min(taps // 2, _MOST_RATIO) and taps <= _MOST_TAPS
    return Job(16 * call.x.numel(), [(call.ratio, taps)]) if fits else None


def _evaluate(call: Call, trains: bool) -> list[Tensor]:
    # A Function must not return a view, or its result could not be changed in place.
    return [_reference(*call).detach()]


def _evaluate_again(call: Call, upstream: Tensor, trail: None, wanted: list[bool]) -> Sequence[Tensor]:
    return differentiate(_reference, wanted, upstream, *call)


def _sample(draw: Draw, ratio: int = 2, taps: int = 12) -> tuple[Any, ...]:
    x, (alpha, beta) = draw.noise(draw.n_rows, 3, draw.length(16)), draw.table(2, 3).requires_grad_()
    up, down = (None, None) if taps == 1 else draw.table(2, taps) / taps
    parameters = draw.one_of((alpha - 1, beta - 1, True), (alpha, None, False))
    return x, *parameters, up, down, ratio, draw.any_lengths(x.shape[2])


def _reference(
    x: Tensor,
    alpha: Tensor,
    beta: Tensor | None,
    log_scale: bool,
    up: Tensor | None,
    down: Tensor | None,
    ratio: int,
    lengths: Tensor | None,
) -> Tensor:
    """The activation of ``(..., channel, time)``, in its dtype. The other tensors have its working precision.

    ``alpha`` and ``beta`` are ``(channel,)``. The filters are both ``(tap,)``, or else the ratio is 1.
    """
    if log_scale:
        alpha, beta = alpha.exp(), None if beta is None else beta.exp()
    signal = padded.keep(widen(x), lengths) if up is None else upsample(widen(x), up, ratio, lengths)
    signal = _activate(signal, alpha[:, None], None if beta is None else beta[:, None])
    if down is not None:
        signal = downsample(signal, down, ratio, None if lengths is None else ratio * lengths)
    return restore(signal, x)


snake = fused(
    job=_job,
    n_gradients=3,
    dtypes=(torch.float32, torch.float16, torch.bfloat16),
    by_hand=lambda call: Passes(_evaluate, _evaluate_again),
    sample=_sample,
)(_reference)
