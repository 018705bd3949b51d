"""Recursive filters on CUDA. ``kernel.cu`` says how a row is cut into parts that blocks filter side by side."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import choose_part_size
from sonograd._runtime.cuda.source import SAMPLE_TYPES, THREADS_PER_BLOCK, Unit, plain_unit
from sonograd._runtime.fused import Call

_RUN = 16
_TILE = THREADS_PER_BLOCK * _RUN


class _Shape(NamedTuple):
    length: int
    n_filters: int
    n_parts: int
    part_size: int
    is_reversed: bool


def _unit(dtype: torch.dtype, order: int) -> Unit:
    return plain_unit("iir", f"constexpr int ORDER = {order}, RUN = {_RUN}; using Sample = {SAMPLE_TYPES[dtype]};")


def units(dtype: torch.dtype, order: int) -> list[Unit]:
    """The sources for one order. The coefficients' gradient needs the one for float64."""
    return [_unit(dtype, order), _unit(torch.float64, order)]


def _cut(signal: Tensor, a: Tensor, is_whole: bool = False, is_reversed: bool = False) -> tuple[int, _Shape]:
    """The number of blocks, and what each takes."""
    length, n_rows = signal.shape[-1], signal.numel() // signal.shape[-1]
    n_tiles = -(-length // _TILE)
    size = _TILE * (n_tiles if is_whole else choose_part_size(n_tiles, n_rows, 1, n_tiles))
    shape = _Shape(length, a.numel() // a.shape[-1], -(-length // size), size, is_reversed)
    return n_rows * shape.n_parts, shape


def _filter(outputs: Tensor, signal: Tensor, b: Tensor, a: Tensor, is_reversed: bool) -> Tensor:
    unit, (n_blocks, shape) = _unit(signal.dtype, a.shape[-1] - 1), _cut(signal, a, a.shape[-1] > 3, is_reversed)
    totals, signal = None, signal.contiguous()
    if shape.n_parts > 1:
        totals = a.new_empty(n_blocks, 2)
        launch(unit, "totals_kernel", n_blocks, totals, signal, b, a, shape)
    launch(unit, "filter_kernel", n_blocks, outputs, totals, signal, b, a, shape)
    return outputs


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    signal, b, a = call
    _filter(outputs, signal, b, a, False)


def backward(call: Call, upstream: Tensor, outputs: Tensor | None, *gradients: Tensor | None) -> None:
    """Fill in the gradients."""
    (signal, b, a), (of_signal, of_b, of_a) = call, gradients
    if of_signal is not None:
        _filter(of_signal, upstream, b, a, True)
    if outputs is None:
        return
    one = torch.nn.functional.pad(a[..., :1], [0, a.shape[-1] - 1])
    w = _filter(a.new_empty(upstream.shape), upstream.double(), one, a, True)
    n_blocks, shape = _cut(signal, a)
    sums = a.new_empty(n_blocks // (shape.n_filters * shape.n_parts), *a.shape[:-1], shape.n_parts, 2, a.shape[-1])
    launch(_unit(signal.dtype, a.shape[-1] - 1), "correlate_kernel", n_blocks, sums, w, signal, outputs, shape)
    for of_side, shares in zip((of_b, of_a), sums.unbind(-2), strict=True):
        if of_side is not None:
            torch.sum(shares, (0, -2), out=of_side)
