"""The recursive filter ``B(z) / A(z)`` without a loop over samples.

The coefficients have ``a[0] = 1`` and an order of at least two.

The backward kernel is the same recurrence, run from the end of the clip to its start. Let ``w`` be the gradient of the
output ``y``, filtered backward in time by ``1 / A``. The gradients are

    x[t]:  sum_k b[k] w[t + k]        b[k]:  sum_t x[t] w[t + k]        a[k]:  -sum_t y[t] w[t + k].

So ``x`` and ``y`` are kept only if the coefficients need a gradient.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.convolution import convolve, toeplitz
from sonograd._core.framing import as_rows, pad
from sonograd._core.graphs import for_any_length
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Call, Job, fused

#: There, one thread keeps the past outputs and the coefficients in its registers.
_MOST_ORDER_ON_CUDA = 32


def _add_echoes(direct: Tensor, signal: Tensor, near: Tensor, far: Tensor, lag: int) -> Tensor:
    """``direct[t] + near * signal[t - lag] + far * signal[t - 2 * lag]``."""
    length, delayed = signal.shape[-1], pad(signal, 2 * lag, -lag, "constant")
    return torch.addcmul(torch.addcmul(direct, near, delayed[..., lag:]), far, delayed[..., :length])


def _by_doubling(signal: Tensor, b: Tensor, a: Tensor) -> Tensor:
    """A filter of second order, in ``log2(time)`` passes.

    Multiply both polynomials by ``A(-z)``. The new denominator has only even powers, so it is of second order again at
    twice the lag. Once the lag is as long as the signal, the denominator does nothing.
    """
    b, a = b / a[:, :1], a / a[:, :1]  # which changes no value, but gives a[0] the gradient that it has in B / A
    outputs = _add_echoes(b[:, :1] * signal, signal, b[:, 1:2], b[:, 2:], 1)
    near, far, lag = -a[:, 1:2], a[:, 2:], 1
    while lag < signal.shape[-1]:
        outputs = _add_echoes(outputs, outputs, near, far, lag)
        near, far, lag = near * near - 2 * far, far * far, 2 * lag
    return outputs


def _by_blocks(signal: Tensor, b: Tensor, a: Tensor) -> Tensor:
    """A filter of any order, as one triangular system for each block of samples.

    Doubling would square the poles, which makes those of a comb coincide, and powers of the companion matrix lose twice
    as many digits as the recursion does where poles cluster. Substitution is the recursion itself, so it is as exact.
    """
    order, length = a.shape[1] - 1, signal.shape[-1]
    band = toeplitz(a, min(length, 256))
    history = signal.new_zeros([a.shape[0], order, signal.shape[0]])
    blocks: list[Tensor] = []
    for fed in convolve(signal, b, 0, length).permute(1, 2, 0).split(band.shape[1], 1):
        size = fed.shape[1]
        before, own = band[:, :size, :order], band[:, :size, order : order + size]
        blocks.append(torch.linalg.solve_triangular(own, fed - before @ history, upper=False))
        history = torch.cat([history, blocks[-1]], 1)[:, size:]
    return torch.cat(blocks, 1).permute(2, 0, 1)


def _job(call: Call) -> Job | None:
    order = call.a.shape[-1] - 1
    # Even over a short clip the reference takes a hundred operations, so the kernel pays early.
    return Job(64 * call.signal.numel(), [(order,)]) if call.signal.is_cpu or order <= _MOST_ORDER_ON_CUDA else None


def _sample(draw: Draw, order: int = 2) -> tuple[Any, ...]:
    # Coefficients that fall off like this have their poles well within the unit circle.
    decay, filters = (
        (-0.3) ** torch.arange(order + 1, dtype=torch.float64, device="cpu"),
        draw.one_of((), (draw.n_rows,)),
    )
    b, a = draw.table(2, *filters, order + 1) * decay
    return draw.signal(128), b.requires_grad_(), (a / a[..., :1]).requires_grad_()


@fused(
    job=_job, n_gradients=3, is_linear=True, keeps_result=True, dtypes=(torch.float32, torch.float64), sample=_sample
)
@for_any_length
def iir(signal: Tensor, b: Tensor, a: Tensor) -> Tensor:
    """Apply ``(order + 1,)`` to ``(..., time)``, or ``(filter, order + 1)`` to ``(..., filter, time)``.

    The arithmetic has the precision of the coefficients, and the result that of the signal.
    """
    wide = (as_rows(signal)[:, None] if a.dim() == 1 else signal[None].flatten(0, -3)).to(a.dtype)
    b, a = as_rows(b), as_rows(a)
    if signal.numel() == 0:
        outputs = wide * (b[:, :1] + a[:, :1])  # nothing to filter, but the result stays in the graph
    else:
        outputs = _by_doubling(wide, b, a) if a.shape[1] == 3 else _by_blocks(wide, b, a)
    return outputs.to(signal.dtype).contiguous().view_as(signal)
