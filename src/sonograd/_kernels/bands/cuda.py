"""Bands and their gradient on CUDA: one launch of ``kernel.cu`` to pack the bank, and one for the work."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sonograd._kernels.cuda import launch
from sonograd._kernels.cuda.sharing import parts_to_read, parts_to_write
from sonograd._kernels.cuda.source import Unit, fft_unit
from sonograd._kernels.layout import Layout


def unit(n_fft: int, cleans: int) -> Unit:
    """The source for one size, with or without the cleaning of frames."""
    return fft_unit("bands", n_fft, f"constexpr bool CLEANS = {int(cleans)};")


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile and load the kernels; ``sizes`` are the arguments of ``unit``."""
    launch.program(unit(*sizes), device)


def _pack(program: launch.Program, lines: Tensor) -> tuple[Tensor, Tensor]:
    """Where each row of ``lines`` begins and ceases to have weight, and the weights between; see ``PackedBank``."""
    (n_lines, size), (line_stride, stride) = lines.shape, lines.stride()
    ranges, weights = lines.new_empty(n_lines, 2, dtype=torch.int32), lines.new_empty(size, n_lines)
    program.launch("pack_kernel", n_lines, ranges, weights, n_lines, lines, line_stride, size, stride)
    return ranges, weights


def bands_forward(
    signal: Tensor,
    window: Tensor,
    bank: Tensor,
    lengths: Tensor | None,
    places: list[int],
    n_fft: int,
    cleans: bool,
    *rule: Any,
) -> Tensor:
    """``bands_reference`` of contiguous float32 tensors."""
    program, layout, n_rows = launch.program(unit(n_fft, cleans), signal.device), Layout(*places), len(signal)
    bands = (signal.new_empty if lengths is None else signal.new_zeros)(n_rows, layout.n_frames, bank.shape[1])
    n_parts = parts_to_read(layout, n_rows, n_fft)
    tables = window, len(window), *_pack(program, bank.T), bank.shape[1]
    arguments = bands, n_parts, signal, lengths, layout, *tables, *rule
    program.launch("forward_kernel", n_rows * n_parts, *arguments)
    return bands


def bands_backward(
    upstream: Tensor,
    signal: Tensor,
    window: Tensor,
    bank: Tensor,
    lengths: Tensor | None,
    places: list[int],
    n_fft: int,
    cleans: bool,
    *rule: Any,
) -> Tensor:
    """The gradient of the signal, given that of the bands."""
    program, layout, n_rows = launch.program(unit(n_fft, cleans), signal.device), Layout(*places), len(signal)
    gradient = signal.new_zeros(signal.shape)
    n_parts = parts_to_write(layout, n_rows, n_fft, len(window))
    tables = window, len(window), *_pack(program, bank), bank.shape[1]
    arguments = gradient, n_parts, upstream, signal, lengths, layout, *tables, *rule
    program.launch("backward_kernel", n_rows * n_parts, *arguments)
    return gradient
