"""What the two kinds of chroma have in common."""

import math

from torch import Tensor

from sonograd._core import safe


def check_norm(norm: float | None) -> None:
    """Require one of the norms of :func:`normalize_frames`."""
    if norm not in (None, 1, 2, math.inf):
        raise ValueError(f"norm must be 1, 2, math.inf or None, but got {norm!r}")


def normalize_frames(chroma: Tensor, norm: float | None) -> Tensor:
    """Give each frame of ``(..., class, frame)`` a norm of 1. One whose values all lie below 1e-30 becomes zero."""
    check_norm(norm)
    if norm is None:
        return chroma
    # The peak comes first, since the squares of a quiet frame would underflow.
    chroma = safe.divide(chroma, chroma.amax(-2, keepdim=True), safe.floor())
    if norm == math.inf:
        return chroma
    return safe.divide(chroma, safe.power(chroma.pow(int(norm)).sum(-2, keepdim=True), 1 / float(norm)), 0.5)
