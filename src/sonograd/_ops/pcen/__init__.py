"""Per-channel energy normalisation, with five coefficients for each band.

From the energies ``E``, and starting from ``M[-1] = E[0]``,

    M[t] = (1 - s) M[t - 1] + s E[t],      u = slope * E * (eps + M) ** -gain,      y = scale * ((1 + u) ** power - 1).

That is ``(E / (eps + M) ** gain + bias) ** power - bias ** power`` for ``slope = 1 / bias`` and ``scale = bias **
power``, in a form that keeps the digits of a small result. With ``L = ln(eps + M)``, ``l = ln(1 + u)``, ``z = scale *
(1 + u) ** power`` and ``D = power * z / (1 + u)``, which is the derivative of ``y`` by ``u``, the others are

    M:  -D u gain / (eps + M)      gain:  -D u L      slope:  D u / slope      power:  z l      scale:  y / scale.

Let ``w`` be the running mean of the gradient of ``M``, taken backward in time from zero. ``E[t]`` gains ``w[t]``, and
``E[0]`` also ``w[0] (1 - s) / s``. The gradient of ``s`` is the sum of ``w[t] (E[t] - M[t - 1]) / s``.

On a GPU, the reference finds the means with the kernel of ``iir``.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.framing import take
from sonograd._core.graphs import is_exported, is_for_onnx
from sonograd._core.precision import cast
from sonograd._ops.iir import iir
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Job, fused

#: An exported graph holds for clips of up to two to this power of frames.
_EXPORTED_ROUNDS = 24


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    """A copy, since an exporter cannot sort the strides of a view whose length is a formula."""
    return x.movedim(source, destination).clone(memory_format=torch.contiguous_format)


def _smooth_exported(energies: Tensor, smoothing: Tensor) -> Tensor:
    """In steps that are the same for any length.

    To start from the first frame is to have it repeat for ever before the clip. So a mean is the sum over all ``k`` of
    ``s (1 - s) ** k`` times the frame ``k`` earlier, or else the first. Each round doubles the terms of that sum, and
    those that are left at the end all belong to the first frame.
    """
    last = energies.dim() - 1  # the tracing ONNX exporter makes an invalid graph of a negative axis
    frames, kept = _moved(energies, last, 0), 1 - smoothing
    steps, means = torch.arange(frames.shape[0], device=frames.device), frames * cast(smoothing, frames.dtype)
    for i in range(_EXPORTED_ROUNDS):
        means, kept = means + cast(kept, frames.dtype) * take(means, 0, (steps - 2**i).clamp_min(0)), kept * kept
    return _moved(means + cast(kept, frames.dtype) * frames[:1], 0, last)


def _smooth(energies: Tensor, smoothing: Tensor, before: Tensor | None) -> Tensor:
    if is_exported() and before is None:
        return _smooth_exported(energies, smoothing)
    s, (first, rest) = smoothing[:, None], energies.split([1, energies.shape[-1] - 1], -1)
    # A filter starts from rest, so the first frame is raised by what makes up for that.
    raised = cast(first + (1 - s) / s * (first if before is None else before), energies.dtype)
    zero = torch.zeros_like(s)
    return iir(torch.cat([raised, rest], -1), torch.cat([s, zero, zero], 1), torch.cat([zero + 1, s - 1, zero], 1))


def continue_pcen(energies: Tensor, coefficients: Tensor, eps: float, before: Tensor | None) -> tuple[Tensor, Tensor]:
    """``y`` and ``M``, where ``M[-1]`` may be given as ``before``."""
    energies = energies.masked_fill(energies < 0, 0.0)  # unlike a clamp, this keeps the slope at zero
    means = _smooth(energies, coefficients[0], before)
    _, gain, slope, power, scale = cast(coefficients, energies.dtype)[..., None].unbind()
    logs = power * (slope * energies * (-gain * (means + eps).log()).exp()).log1p()
    return scale * (logs.exp() - 1 if is_for_onnx() else logs.expm1()), means


def _sample(draw: Draw) -> tuple[Any, ...]:
    energies = draw.table(draw.n_rows, 3, draw.length(16)).pow(8) - draw.one_of(0.0, 0.01)
    return energies.requires_grad_(), (draw.table(5, 3).double() / 2).requires_grad_(), 1e-2


@fused(job=lambda call: Job(64 * call.energies.numel()), n_gradients=2, devices=("cpu",), sample=_sample)
def pcen(energies: Tensor, coefficients: Tensor, eps: float) -> Tensor:
    """``y`` for ``(..., band, time)``, whose negative values count as zero.

    ``coefficients`` is ``(5, band)`` in the widest dtype: ``s``, the gain, the slope, the power and the scale.
    """
    return continue_pcen(energies, coefficients, eps, None)[0]
