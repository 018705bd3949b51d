"""Levels, bands and their gradient on CUDA: one launch to pack any bank, and one of ``kernel.cu`` for the work."""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.framing import Framing
from sonograd._ops.bands import Cleaning, Level, variant
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import grid_of, parts_to_read, parts_to_write, rows_of
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.layout import lay_out

LEVELS_HEADER = "_ops/bands/levels.cuh"


def units(dtype: torch.dtype, n_fft: int, has_bank: int, guards: int, cleans: int) -> list[Unit]:
    """The source for one size."""
    preamble = f"constexpr bool HAS_BANK = {has_bank}, GUARDS = {guards}, CLEANS = {cleans};"
    return [fft_unit("bands", n_fft, preamble, LEVELS_HEADER, "_ops/bands/cleaning.cuh")]


def pack(unit: Unit, bank: Tensor | None, n_fft: int, goes_backward: bool) -> tuple[Tensor | None, Tensor | None, int]:
    """The fields of a ``PackedBank``. Without a bank, the last is the number of bins."""
    if bank is None:
        return None, None, n_fft // 2 + 1
    n_bins, n_bands = bank.shape
    ranges, weights = bank.new_empty(n_bands + n_bins, 2, dtype=torch.int32), bank.new_empty(2, n_bins, n_bands)
    launch(unit, "pack_kernel", n_bands + n_bins * goes_backward, ranges, weights, bank, n_bands)
    return ranges, weights, n_bands


def _launch(
    goes_backward: bool,
    first: tuple[Any, ...],
    signal: Tensor,
    window: Tensor,
    bank: Tensor | None,
    lengths: Tensor | None,
    framing: Framing,
    level: Level,
    cleaning: Cleaning,
) -> None:
    n_fft, *traits = variant(bank, framing, level, cleaning)
    (unit,), (n_rows, ends) = units(signal.dtype, n_fft, *traits), rows_of(signal, lengths)
    layout = lay_out(signal.shape[-1], framing, len(window))
    n_parts = (
        parts_to_write(layout, n_rows, n_fft, len(window)) if goes_backward else parts_to_read(layout, n_rows, n_fft)
    )
    tables = window, len(window), *pack(unit, bank, n_fft, goes_backward)
    arguments = (
        *first[1:],
        n_parts,
        signal,
        ends,
        layout,
        *tables,
        *level,
        float(cleaning.remove_mean),
        cleaning.emphasis,
    )
    launch(unit, "backward_kernel" if goes_backward else "forward_kernel", n_rows * n_parts, first[0], *arguments)


def forward(
    bands: Tensor, signal: Tensor, window: Tensor, bank: Tensor | None, lengths: Tensor | None, *settings: Any
) -> None:
    """Fill in the bands."""
    _launch(False, (bands if lengths is None else bands.zero_(),), signal, window, bank, lengths, *settings)


def backward(gradient: Tensor, upstream: Tensor, *arguments: Any) -> None:
    """Fill in the gradient of the signal."""
    _launch(True, (gradient.zero_(), *grid_of(upstream)), *arguments)
