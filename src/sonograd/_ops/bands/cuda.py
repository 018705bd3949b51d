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


def packed_size(bank: Tensor | None) -> int:
    """The floats in a ``PackedBank``: a range for each line, and the weights by band and by bin."""
    return 0 if bank is None else 2 * (sum(bank.shape) + bank.numel())


def pack(unit: Unit, packed: Tensor, bank: Tensor, trains: bool) -> None:
    """Fill in a ``PackedBank``. Only a backward pass needs its bins."""
    n_bins, n_bands = bank.shape
    launch(unit, "pack_kernel", n_bands + n_bins * trains, packed, *grid_of(bank), n_bands)


def trail(call: Call) -> tuple[int]:
    """The packed bank is kept for the backward pass."""
    return (packed_size(call.bank),)


def _launch(call: Call, packed: Tensor | None, result: Tensor, *upstream: Any) -> None:
    signal, window, bank, lengths, framing, level, cleaning = call
    (unit,), (n_rows, ends), n_fft = units(signal.dtype, *variant(call)), rows_of(signal, lengths), fft_size(call)
    layout = lay_out(signal.shape[-1], framing, len(window))
    n_parts = parts_to_write(layout, n_rows, n_fft, len(window)) if upstream else parts_to_read(layout, n_rows, n_fft)
    tables = window, len(window), *((None, n_fft // 2 + 1) if bank is None else (packed, bank.shape[1]))
    arguments = n_parts, signal, ends, layout, *tables, *level, float(cleaning.remove_mean), cleaning.emphasis
    launch(unit, "backward_kernel" if upstream else "forward_kernel", n_rows * n_parts, result, *upstream, *arguments)


def forward(call: Call, bands: Tensor, kept: Tensor | None) -> None:
    """Fill in the bands."""
    packed = kept
    if call.bank is not None:
        packed = bands.new_empty(trail(call)) if kept is None else kept
        pack(units(bands.dtype, *variant(call))[0], packed, call.bank, kept is not None)
    _launch(call, packed, bands if call.lengths is None else bands.zero_())


def backward(call: Call, upstream: Tensor, packed: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    _launch(call, packed, gradient, *grid_of(upstream))
