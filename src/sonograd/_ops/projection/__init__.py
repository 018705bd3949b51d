"""The part of an estimate ``x`` that some short filter of a target ``y`` accounts for, in float64.

With the Toeplitz matrix ``R`` of the target's autocorrelation and the cross-correlation ``b``, the best filter is
``h = R^-1 b``, and the energy of ``s = h * y`` is ``b . h``. That is the largest value of ``2 x . s - s . s`` over all
filters, so its gradient is the one of that formula with ``h`` held fixed. So the backward pass needs only the inputs
and that filter. The kernel finds it by Levinson's recursion, in quadratic time.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core import dft, safe
from sonograd._core.convolution import next_power_of_2, toeplitz
from sonograd._core.framing import fit_length, pad
from sonograd._core.precision import widest
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Job, fused


def loading(dtype: torch.dtype) -> float:
    """The part of its energy that a target gets as white noise, so that even a narrow band has a best filter."""
    return 16 * torch.finfo(dtype).eps


def correlations(x: Tensor, y: Tensor, n_lags: int) -> tuple[Tensor, Tensor]:
    """``b`` and the first line of ``R``, each ``(row, lag)``. A silent target gives a filter of zeros."""
    size = next_power_of_2(8 * n_lags)
    hop = size - n_lags + 1
    n_blocks = (x.shape[1] + hop - 1) // hop
    past = dft.fft(widest(pad(y, n_lags - 1, n_blocks * hop - y.shape[1], "constant").unfold(1, size, hop)))
    past = past.conj_physical()  # inside an operator, a dispatch mode would overlook the lazy conjugate

    def correlate(signal: Tensor) -> Tensor:
        blocks = pad(fit_length(signal, n_blocks * hop).reshape(x.shape[0], n_blocks, hop), n_lags - 1, 0, "constant")
        return dft.inverse_fft((dft.fft(widest(blocks)) * past).sum(1), size)[:, :n_lags]

    cross, auto = correlate(x), correlate(y)
    is_silent = auto[:, :1] < safe.least_energy(auto.dtype)
    energy = (auto[:, :1] * (1 + loading(auto.dtype))).masked_fill(is_silent, 1.0)
    return cross * ~is_silent, torch.cat([energy, auto[:, 1:]], 1)


def best_filter(cross: Tensor, auto: Tensor) -> Tensor:
    """``h``, by Cholesky's method. ``solve`` is not used: its batched LU hangs on a CPU after ``set_num_threads``."""
    size = auto.shape[1]
    matrix = toeplitz(torch.cat([auto[:, 1:].flip(1), auto], 1), size)[..., size - 1 : 2 * size - 1]
    # Where rounding has left the matrix without a factor, it gets more noise. Nothing here waits for the device.
    has_failed = torch.linalg.cholesky_ex(matrix.detach()).info > 0
    extra = auto[:, :1] * has_failed[:, None] * (size * loading(auto.dtype))
    factor = torch.linalg.cholesky_ex(matrix + torch.diag_embed(extra.expand_as(auto))).L
    halfway = torch.linalg.solve_triangular(factor, cross[..., None], upper=False)
    taps: Tensor = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    return taps[..., 0]


def _sample(draw: Draw) -> tuple[Any, ...]:
    return draw.signal(100), draw.signal(100), 32


@fused(
    job=lambda call: Job(4 * call.estimate.numel() + call.estimate.shape[0] * call.taps**2 // 16),
    shape=lambda call: (call.estimate.shape[0], 2),
    result_dtype=torch.float64,
    trail=lambda call: (call.estimate.shape[0], call.taps),
    n_gradients=2,
    devices=("cpu",),
    dtypes=(torch.float32, torch.float64),
    sample=_sample,
)
def project(estimate: Tensor, target: Tensor, taps: int) -> Tensor:
    """The energies ``(row, 2)`` of that part and of the rest, for two signals ``(row, time)``."""
    cross, auto = correlations(estimate, target, taps)
    explained = (cross * best_filter(cross, auto)).sum(1)
    return torch.stack([explained, widest(estimate).square().sum(1) - explained], 1)
