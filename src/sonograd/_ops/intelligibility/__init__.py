"""The last step of STOI: how well two envelopes agree in each *segment*, which is a run of frames of all bands.

A line of a segment is *normalised* by taking off its mean and dividing by its norm. STOI scales and clips the estimate,
and normalises both signals along time. ESTOI normalises them along time and then along the bands. The score is the mean
inner product of the last lines. With the unit line ``u`` and its gradient ``g``, the gradient before a normalisation is
``(g - mean(g) - (g . u) u) / norm``. The kernel never stores the segments, which are thirty times the envelopes.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core import safe
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Job, fused

#: The frames of a segment, which last 384 ms.
SEGMENT = 30

#: The estimate is clipped where it is so large that the ratio of signal to distortion would be -15 dB.
CLIP = 1 + 10 ** (15 / 20)

#: Less than this is silence. The slope of a reciprocal root is 1e33 here.
LEAST_ENERGY = 1e-22

#: A line that keeps less than this part of its energy without its mean is constant but for rounding, and is normalised
#: to zero. That happens at the edge of digital silence, where a segment with a single frame is the same in every band.
ROUNDING = 1e-12


def root(energy: Tensor, exponent: float = 0.5) -> Tensor:
    """The root of an energy, or with -0.5 its reciprocal. For silence both are zero."""
    return safe.power(energy.masked_fill(energy < LEAST_ENERGY, 0.0), exponent)


def _energy(x: Tensor, dim: int) -> Tensor:
    return x.square().sum(dim, keepdim=True)


def _normalised(x: Tensor, dim: int) -> Tensor:
    mean = x.mean(dim, keepdim=True)
    centred = x - mean
    energy = _energy(centred, dim)
    return centred * root(energy.masked_fill(energy < ROUNDING * x.shape[dim] * mean.square(), 0.0), -0.5)


def _sample(draw: Draw) -> tuple[Any, ...]:
    estimate, target = draw.table(2, draw.n_rows, SEGMENT + draw.length(1), 15).requires_grad_()
    return estimate, target, False


@fused(
    job=lambda call: Job(SEGMENT * call.estimate.numel()),
    shape=lambda call: (call.estimate.shape[0], call.estimate.shape[1] - SEGMENT + 1),
    n_gradients=2,
    devices=("cpu",),
    sample=_sample,
)
def score_segments(estimate: Tensor, target: Tensor, extended: bool) -> Tensor:
    """The scores ``(row, segment)`` of two envelopes ``(row, frame, band)``. A segment begins at every frame."""
    x, y = estimate.unfold(1, SEGMENT, 1), target.unfold(1, SEGMENT, 1)
    if extended:
        x, y = _normalised(_normalised(x, 3), 2), _normalised(_normalised(y, 3), 2)
        return (x * y).sum(2).mean(2)
    clipped = torch.clamp_max(x * (root(_energy(y, 3)) * root(_energy(x, 3), -0.5)), CLIP * y)
    return (_normalised(clipped, 3) * _normalised(y, 3)).sum(3).mean(2)
