"""The estimate and the target of a loss or a metric."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import check_alike, check_length, check_tensor, check_waveform, expands_to
from sonograd._core.framing import as_rows
from sonograd._core.precision import cast, working_dtype
from sonograd.functional._lengths import item_lengths


class Signals(NamedTuple):
    """The two waveforms as ``(row, time)``, checked and in one working precision."""

    estimate: Tensor
    target: Tensor
    #: The samples of each row, if the batch is padded.
    lengths: Tensor | None
    #: The axes that the rows came from.
    leading: tuple[int, ...]

    def trained(self) -> Tensor:
        """The one that needs a gradient, if either does."""
        return self.target if self.target.requires_grad else self.estimate


def _matched(x: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the shape of the larger, if the other has the same rows or repeats to fill it. Time never broadcasts."""
    small, large = sorted((x, other), key=lambda each: (each.dim(), each.numel()))
    if small.shape[-1:] != large.shape[-1:]:
        return x, other
    # PyTorch would broadcast (batch, 1, time) and (batch, time) into every pair of items.
    if small.dim() < large.dim() and small.squeeze().shape == large.squeeze().shape:
        return x.reshape(large.shape), other.reshape(large.shape)
    if small.dim() == large.dim():
        repeats = expands_to(small.shape, large.shape)
    else:  # only a single row, or (batch, time) would pass for (channel, time) where the sizes agree
        repeats = all(size == 1 for size in small.shape[:-1])
    return (x.expand(large.shape), other.expand(large.shape)) if repeats else (x, other)


def widened(name: str, x: Tensor, other_name: str, other: Tensor) -> tuple[Tensor, Tensor]:
    """The two arguments, checked and in one working precision."""
    check_tensor(name, x)
    check_tensor(other_name, other)
    if x.shape != other.shape:
        x, other = _matched(x, other)
    check_alike(name, x, other_name, other)
    dtype = working_dtype(torch.promote_types(x.dtype, other.dtype))
    return cast(x, dtype), cast(other, dtype)


def waveforms(name: str, x: Tensor, other_name: str, other: Tensor, lengths: Tensor | None, least: int = 1) -> Signals:
    """The same for waveforms of at least ``least`` samples."""
    check_waveform(name, x)
    check_waveform(other_name, other)
    check_length(name, x.shape[-1], least)
    x, other = widened(name, x, other_name, other)
    lengths = item_lengths(name, x, lengths, least=least)
    of_rows = None if lengths is None else padded.row_lengths(x, lengths)
    return Signals(as_rows(x), as_rows(other), of_rows, tuple(x.shape[:-1]))
