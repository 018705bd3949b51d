"""Recursive filters on CUDA. ``kernel.cu`` says how a row is cut into parts that blocks filter side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._kernels.cuda import launch
from sonograd._kernels.cuda.sharing import choose_part_size
from sonograd._kernels.cuda.source import THREADS_PER_BLOCK, Unit, plain_unit

_RUN = 16
_TILE = THREADS_PER_BLOCK * _RUN


class _Shape(NamedTuple):
    length: int
    n_filters: int
    n_parts: int
    part_size: int
    is_reversed: bool


def unit(n_bytes: int, order: int) -> Unit:
    """The source for samples of this many bytes."""
    sample = "float" if n_bytes == 4 else "double"
    return plain_unit("iir", f"constexpr int ORDER = {order}, RUN = {_RUN}; using Sample = {sample};")


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile and load the kernels for a size of sample and an order. The coefficients' gradient needs float64."""
    for n_bytes in {sizes[0], 8}:
        launch.program(unit(n_bytes, sizes[1]), device)


def _program(signal: Tensor, a: Tensor) -> launch.Program:
    return launch.program(unit(signal.element_size(), a.shape[1] - 1), signal.device)


def _cut(signal: Tensor, is_whole: bool = False, is_reversed: bool = False) -> tuple[int, _Shape]:
    """The number of blocks, and what each takes."""
    n_items, n_filters, length = signal.shape
    n_tiles = -(-length // _TILE)
    size = _TILE * (n_tiles if is_whole else choose_part_size(n_tiles, n_items * n_filters, 1, n_tiles))
    shape = _Shape(length, n_filters, -(-length // size), size, is_reversed)
    return n_items * n_filters * shape.n_parts, shape


def _filter(signal: Tensor, b: Tensor, a: Tensor, is_reversed: bool) -> Tensor:
    program, (n_blocks, shape) = _program(signal, a), _cut(signal, a.shape[1] > 3, is_reversed)
    outputs, totals = signal.new_empty(signal.shape), None
    if shape.n_parts > 1:
        totals = a.new_empty(n_blocks, 2)
        program.launch("totals_kernel", n_blocks, totals, signal, b, a, shape)
    program.launch("filter_kernel", n_blocks, outputs, totals, signal, b, a, shape)
    return outputs


def iir_forward(signal: Tensor, b: Tensor, a: Tensor) -> Tensor:
    """``iir_reference`` of contiguous tensors."""
    return _filter(signal, b, a, False)


def iir_backward(
    upstream: Tensor, b: Tensor, a: Tensor, signal: Tensor | None, outputs: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The gradient of the signal, and those of ``b`` and ``a`` stacked, which are zero without ``signal``."""
    gradient = _filter(upstream, b, a, True)
    if signal is None:
        return gradient, b.new_zeros(2, *b.shape)
    one = torch.nn.functional.pad(a[:, :1], [0, a.shape[1] - 1])
    w = _filter(upstream.double(), one, a, True)
    n_blocks, shape = _cut(signal)
    sums = a.new_empty(len(signal), len(a), shape.n_parts, 2, a.shape[1])
    _program(signal, a).launch("correlate_kernel", n_blocks, sums, w, signal, outputs, shape)
    return gradient, sums.sum((0, 2)).transpose(0, 1).contiguous()
