"""Levels, bands and their gradient on CUDA: one launch to pack any bank, and one of ``kernel.cu`` for the work."""

from typing import Any

import torch
from torch import Tensor

from sonograd._ops.bands import fft_size, variant
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import grid_of, parts_to_read, parts_to_write, rows_of
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.fused import Call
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


def _launch(call: Call, goes_backward: bool, result: Tensor, *upstream: Any) -> None:
    signal, window, bank, lengths, framing, level, cleaning = call
    (unit,), (n_rows, ends), n_fft = units(signal.dtype, *variant(call)), rows_of(signal, lengths), fft_size(call)
    layout = lay_out(signal.shape[-1], framing, len(window))
    sizes = layout, n_rows, n_fft
    n_parts = parts_to_write(*sizes, len(window)) if goes_backward else parts_to_read(*sizes)
    tables = window, len(window), *pack(unit, bank, n_fft, goes_backward)
    arguments = n_parts, signal, ends, layout, *tables, *level, float(cleaning.remove_mean), cleaning.emphasis
    name = "backward_kernel" if goes_backward else "forward_kernel"
    launch(unit, name, n_rows * n_parts, result, *upstream, *arguments)


def forward(call: Call, bands: Tensor) -> None:
    """Fill in the bands."""
    _launch(call, False, bands if call.lengths is None else bands.zero_())


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    _launch(call, True, gradient.zero_(), *grid_of(upstream))
