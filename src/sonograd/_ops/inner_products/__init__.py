"""The inner products of some estimates with some targets, in float64.

An error's energy is a difference of such products. In float32 that would lose all digits at 70 dB, and in float64 it
keeps six at 100 dB. The kernel converts samples as it reads them, and so saves no copy.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.precision import matmul, widest
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Job, fused


def _sample(draw: Draw) -> tuple[Any, ...]:
    return draw.noise(draw.n_rows, 3, draw.length(100)), draw.noise(draw.n_rows, 3, draw.length(100))


@fused(
    job=lambda call: Job(call.estimates.numel()),
    shape=lambda call: (call.estimates.shape[0], call.estimates.shape[1] + 2, call.estimates.shape[1]),
    result_dtype=torch.float64,
    n_gradients=2,
    devices=("cpu",),
    sample=_sample,
)
def inner_products(estimates: Tensor, targets: Tensor) -> Tensor:
    """``(item, source + 2, source)``, for two signals ``(item, source, time)``.

    Entry ``(i, j)`` belongs to estimate ``i`` and target ``j``. The last two lines are the energies of the estimates
    and those of the targets.
    """
    x, y = widest(estimates), widest(targets)
    return torch.cat([matmul(x, y.mT), torch.stack([x.square().sum(2), y.square().sum(2)], 1)], 1)
