"""The discrete cosine transform."""

import math

import torch
from torch import Tensor

from sonograd._core.checks import check_integer
from sonograd._core.precision import widest_dtype


def design_dct(n_mfcc: int, n_mels: int, norm: str | None, device: torch.device | None = None) -> Tensor:
    """The first ``n_mfcc`` basis vectors of the DCT-II of ``n_mels`` values, as columns; by default on the CPU."""
    check_integer("n_mfcc", n_mfcc)
    check_integer("n_mels", n_mels)
    if norm is not None and norm != "ortho":
        raise ValueError(f"norm must be None or 'ortho', but got '{norm}'")
    place = torch.device("cpu") if device is None else device
    steps = torch.arange(max(n_mfcc, n_mels), dtype=widest_dtype(place), device=place)
    orders = steps[:n_mfcc]
    basis = torch.outer((steps[:n_mels] + 0.5) * (math.pi / n_mels), orders).cos()
    # A cosine's squares add up to half its length, and those of the constant to all of it.
    return 2 * basis if norm is None else basis * ((1 + orders.sign()) / n_mels).sqrt()
