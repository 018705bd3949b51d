"""What every loss does with its arguments, and with its values at the end."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import check_alike, check_choice, check_length, check_tensor, check_waveform
from sonograd._core.framing import as_rows
from sonograd._core.precision import cast, working_dtype
from sonograd.functional._lengths import item_lengths
from sonograd.functional._spectral_loss import Signals, mean


def check_reduction(reduction: str) -> None:
    """Require one of PyTorch's reductions."""
    check_choice("reduction", reduction, ["mean", "sum", "none"])


def check_distance(name: str, distance: str) -> None:
    """Require absolute or squared differences."""
    check_choice(name, distance, ["L1", "L2"])


def _matched(x: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the shape of the larger, if the other has the same rows or repeats to fill it. Time never broadcasts."""
    small, large = sorted((x, other), key=lambda each: (each.dim(), each.numel()))
    if small.shape[-1:] != large.shape[-1:]:
        return x, other
    # PyTorch would broadcast (batch, 1, time) and (batch, time) into every pair of items.
    if small.dim() < large.dim() and small.squeeze().shape == large.squeeze().shape:
        return x.reshape(large.shape), other.reshape(large.shape)
    if small.dim() == large.dim():
        repeats = all(few in (1, many) for few, many in zip(small.shape, large.shape, strict=True))
    else:  # only a single row, or (batch, time) would pass for (channel, time) where the sizes agree
        repeats = all(size == 1 for size in small.shape[:-1])
    return (x.expand(large.shape), other.expand(large.shape)) if repeats else (x, other)


def widened(name: str, x: Tensor, other_name: str, other: Tensor) -> tuple[Tensor, Tensor]:
    """The two arguments of a loss, checked and in one working precision."""
    check_tensor(name, x)
    check_tensor(other_name, other)
    if x.shape != other.shape:
        x, other = _matched(x, other)
    check_alike(name, x, other_name, other)
    dtype = working_dtype(torch.promote_types(x.dtype, other.dtype))
    return cast(x, dtype), cast(other, dtype)


def waveforms(name: str, x: Tensor, other_name: str, other: Tensor, lengths: Tensor | None, least: int = 1) -> Signals:
    """The arguments of a loss on waveforms of at least ``least`` samples."""
    check_waveform(name, x)
    check_waveform(other_name, other)
    check_length(name, x.shape[-1], least)
    x, other = widened(name, x, other_name, other)
    lengths = item_lengths(name, x, lengths, least=least)
    of_rows = None if lengths is None else padded.row_lengths(x, lengths)
    return Signals(as_rows(x), as_rows(other), of_rows, tuple(x.shape[:-1]))


def reduced(of_rows: Tensor, leading: tuple[int, ...], reduction: str) -> Tensor:
    """The losses of the rows, under one of PyTorch's reductions."""
    if reduction == "none":
        return of_rows.reshape(leading)
    return mean(of_rows, 0) if reduction == "mean" else of_rows.sum()


def one_each(name: str, values: Iterable[Any], count: int | None = None) -> list[Any]:
    """``values`` as a list, with an entry for each of ``count`` resolutions."""
    if not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a sequence with one entry for each resolution, but got {values!r}")
    entries = list(values)
    if not entries or count not in (None, len(entries)):
        wanted = count or "one or more"
        raise ValueError(f"{name} must have one entry for each of {wanted} resolutions, but got {entries}")
    return entries


def for_each(name: str, value: Any, count: int) -> list[Any]:
    """The same, but a single value stands for all."""
    is_single = value.ndim == 0 if isinstance(value, (Tensor, np.ndarray)) else not isinstance(value, Iterable)
    return [value] * count if is_single else one_each(name, value, count)
