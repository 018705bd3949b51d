"""The projection on the CPU: correlations and convolutions by PyTorch's FFT, and between them Levinson's recursion.

At the order ``n``, a prediction filter ``a`` with ``a[0] = 1`` satisfies ``R a = (e, 0, ..., 0)``. Its reverse ``c``
satisfies ``R c = (0, ..., 0, e)``, so a multiple of it extends the solution by one equation and spoils none before.
``c`` and ``r`` are kept against the ends of their lines, so that every loop runs forwards.
"""

import math

import numpy as np
import torch
from torch import Tensor

from sonograd._core.convolution import convolve
from sonograd._core.framing import fit_length
from sonograd._ops.projection import best_filter, correlations, loading
from sonograd._runtime.cpu.arithmetic import dot
from sonograd._runtime.cpu.compile import DoubleRows, Doubles, Kernel, SampleRows, Span, routine, rows
from sonograd._runtime.cpu.threads import share_rows
from sonograd._runtime.fused import Call


@routine
def _solve(h: Doubles, scratch: DoubleRows, r: Doubles, b: Doubles) -> float:
    """Fill in the filter. Returns ``abs(h . (R h - b))``, which is zero but for rounding."""
    size, a, c, reversed_r, error = len(r), scratch[0], scratch[1], scratch[2], r[0]
    scratch[:], h[:] = 0.0, 0.0
    for k in range(size):
        reversed_r[k] = r[size - 1 - k]
    a[0], c[size - 1], h[0] = 1.0, 1.0, b[0] / error
    for n in range(1, size):
        lags, reverse = reversed_r[size - 1 - n : size - 1], c[size - 1 - n :]
        reflection = -dot(lags, a) / error
        if abs(reflection) >= 1:
            return math.inf
        error *= 1 - reflection * reflection
        step = (b[n] - dot(lags, h)) / error
        for k in range(n + 1):
            a[k], reverse[k] = a[k] + reflection * reverse[k], reverse[k] + reflection * a[k]
            h[k] += step * reverse[k]
    residual = 0.0
    for n in range(size):
        residual += h[n] * (r[0] * h[n] + 2 * dot(h[n + 1 :], r[1:]) - b[n])
    return abs(residual)


@Kernel
def _forward_kernel(
    own: Span,
    scratch: DoubleRows,
    sums: DoubleRows,
    filters: DoubleRows,
    cross: DoubleRows,
    auto: DoubleRows,
    x: SampleRows,
) -> None:
    """``sums`` gets each row's residual and its energy."""
    for row in range(*own):
        sums[0, row], sums[1, row] = _solve(filters[row], scratch, auto[row], cross[row]), dot(x[row], x[row])


def forward(call: Call, energies: Tensor, filters: Tensor | None) -> None:
    """Fill in the energies and the filters."""
    cross, auto = correlations(*call)
    sums, filters = cross.new_empty(2, len(cross)), cross.new_empty(cross.shape) if filters is None else filters
    arguments = rows(sums), rows(filters), rows(cross), rows(auto), rows(call.estimate)
    share_rows(lambda own: _forward_kernel(own, np.empty((3, call.taps)), *arguments), (len(cross), call.taps**2 // 16))
    (residual, total), explained = sums, (cross * filters).sum(1)
    # The recursion breaks down for a matrix that is nearly singular. This much is 0.0004 dB.
    is_inexact = residual > 1e-4 * torch.minimum(explained, total - explained) + 1e-13 * total
    if is_inexact.any():
        filters[is_inexact] = best_filter(cross[is_inexact], auto[is_inexact])
        explained = (cross * filters).sum(1)
    torch.stack([explained, total - explained], 1, out=energies)


def backward(
    call: Call, upstream: Tensor, filters: Tensor, of_estimate: Tensor | None, of_target: Tensor | None
) -> None:
    """Fill in the gradients of the signals."""
    (estimate, target, taps), length = call, call.estimate.shape[1]
    of_total, of_explained = 2 * upstream[:, 1:], 2 * (upstream[:, :1] - upstream[:, 1:])
    explained = convolve(target.double(), filters, 0, length + taps - 1)
    if of_target is not None:
        rest = fit_length(estimate, length + taps - 1) - explained
        noise = loading(filters.dtype) * filters.square().sum(1, keepdim=True) * target
        of_target.copy_(of_explained * (convolve(rest, filters.flip(1), taps - 1, length) - noise))
    if of_estimate is not None:
        of_estimate.copy_(explained[:, :length].mul_(of_explained).addcmul_(of_total, estimate))
