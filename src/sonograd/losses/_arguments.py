"""What every loss does with its settings, and with its values at the end."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import check_choice
from sonograd.functional._lengths import item_lengths
from sonograd.functional._spectral_loss import mean


def check_reduction(reduction: str) -> None:
    """Require one of PyTorch's reductions."""
    check_choice("reduction", reduction, ["mean", "sum", "none"])


def check_distance(name: str, distance: str) -> None:
    """Require absolute or squared differences."""
    check_choice(name, distance, ["L1", "L2"])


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


def spectrogram_rows(name: str, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """``(..., freq, time)`` as ``(row, freq, time)``, and the frames of each row if the batch is padded."""
    lengths = item_lengths(name, x, lengths, 2, least=1)
    return x[None].flatten(0, -3), None if lengths is None else padded.row_lengths(x.flatten(-2), lengths)
