"""Linear algebra on batches of small Hermitian matrices, which never waits for the device and is finite at zero."""

import torch
from torch import Tensor

from sonograd._core import safe


def trace(matrices: Tensor) -> Tensor:
    """The traces of ``(..., n, n)``, as ``(..., 1, 1)``."""
    return matrices.diagonal(0, -2, -1).sum(-1)[..., None, None]


def identity(matrices: Tensor) -> Tensor:
    """The identity that can be added to ``matrices``."""
    return torch.eye(matrices.shape[-1], dtype=matrices.real.dtype, device=matrices.device)


def inverse(matrices: Tensor) -> Tensor:
    """The inverses of covariances. That of silence is taken to be the identity."""
    is_silent = trace(matrices.detach()).abs() < safe.floor()
    result: Tensor = torch.linalg.inv_ex(torch.where(is_silent, identity(matrices), matrices))[0]
    return result


def principal_vector(matrices: Tensor) -> Tensor:
    """The unit eigenvectors ``(..., n)`` of the largest eigenvalues, turned so that their first entries are positive.

    The derivative of ``eigh`` is NaN wherever any two eigenvalues are equal, as the lesser ones of a single source are.
    Here the spectrum is shifted to be positive and raised to the power ``2^32``, which leaves the projector on the
    vector, as long as its eigenvalue leads by 1e-8 of the norm.
    """
    matrices = matrices + matrices.mH
    norm = safe.power(safe.magnitude(matrices.detach(), 2.0).sum([-2, -1], keepdim=True), 0.5)
    # A tie magnifies the gradient 2^32 times, which float32 must still hold after the division by the norm.
    power = safe.divide(matrices, norm, 1e-27) + identity(matrices)
    for _ in range(32):
        power = power @ power
        power = power / trace(power)  # complex, or a rounding of the phase would double each time
    # Each column is the vector, times the conjugate of its own entry.
    diagonal = power.detach().diagonal(0, -2, -1).real
    column = torch.where(diagonal[..., 0] > 1e-20, 0, diagonal.argmax(-1))
    vector = (power * (torch.arange(power.shape[-1], device=power.device) == column[..., None, None])).sum(-1)
    return vector * safe.magnitude(vector, 2.0).sum(-1, keepdim=True).rsqrt()
