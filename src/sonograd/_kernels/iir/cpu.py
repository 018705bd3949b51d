"""Recursive filters on the CPU. Threads share out the rows.

A row passes through float64 *lines* a chunk at a time. A line holds the last ``order`` values of the chunk before,
followed by the chunk. Only the feedback is serial; the other loops run along a line, and vectorise.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._kernels.cpu.compile import compile_kernel, float_type, routine, summation
from sonograd._kernels.cpu.threads import share_rows

_CHUNK = 1024

_Line: TypeAlias = NDArray[np.float64]
_Samples: TypeAlias = NDArray[Any]


@routine
def _copy(target: _Samples, source: _Samples, count: int) -> None:
    for t in range(count):
        target[t] = source[t]


@routine
def _copy_reversed(target: _Samples, source: _Samples, count: int) -> None:
    for t in range(count):
        target[t] = source[numba.uint64(count - 1 - t)]  # unsigned, so that Numba does not test it for wrapping around


@routine
def _carry(line: _Line, order: int, count: int) -> None:
    """Keep the end of a chunk for the next. In silence the state would decay into subnormals, which are slow."""
    for k in range(order):
        line[k] = 0.0 if abs(line[count + k]) < 1e-300 else line[count + k]


@routine
def _feed_forward(chunk: _Line, line: _Line, b: _Line, count: int) -> None:
    chunk[:count] = 0.0
    for k in range(len(b)):
        tap, delayed = b[k], line[len(b) - 1 - k :]
        for t in range(count):
            chunk[t] += tap * delayed[t]


@routine
def _feed_back(line: _Line, a: _Line, count: int) -> None:
    order = depth = len(a) - 1
    while depth > 2 and a[depth] == 0:  # a long FIR filter has nothing to feed back
        depth -= 1
    chunk, past = line[order:], line[order - depth :]
    if depth == 2:  # the state fits in registers
        near, far, last, before_last = a[1], a[2], past[1], past[0]
        for t in range(count):
            last, before_last = chunk[t] - far * before_last - near * last, last
            chunk[t] = last
        return
    for t in range(count):
        value = chunk[t]
        for k in range(depth):  # the latest output comes last, so that the rest need not wait for it
            value -= a[numba.uint64(depth - k)] * past[numba.uint64(t + k)]
        chunk[t] = value


@summation
def _correlate(sums: _Line, chunk: _Line, line: _Line, count: int) -> None:
    for k in range(len(sums)):
        total, delayed = 0.0, line[len(sums) - 1 - k :]
        for t in range(count):
            total += chunk[t] * delayed[t]
        sums[k] += total


def _forward_kernel(
    begin: int, end: int, lines: _Line, outputs: _Samples, signal: _Samples, b: _Line, a: _Line
) -> None:
    x, y, order, length = lines[0], lines[1], a.shape[1] - 1, signal.shape[1]
    for row in range(begin, end):
        x[:order] = y[:order] = 0.0
        for start in range(0, length, _CHUNK):
            count = min(_CHUNK, length - start)
            _copy(x[order:], signal[row, start:], count)
            _feed_forward(y[order:], x, b[row % len(b)], count)
            _feed_back(y, a[row % len(a)], count)
            _copy(outputs[row, start:], y[order:], count)
            _carry(x, order, count)
            _carry(y, order, count)


def _backward_kernel(
    begin: int,
    end: int,
    lines: _Line,
    gradient: _Samples,
    sums: _Line,
    upstream: _Samples,
    signal: _Samples,
    outputs: _Samples,
    b: _Line,
    a: _Line,
    trains: bool,
) -> None:
    """Time runs backward in the lines. If ``trains``, ``sums[row]`` gets the correlations of ``w`` with x and y."""
    w, chunk, order, length = lines[0], lines[1], a.shape[1] - 1, signal.shape[1]
    for row in range(begin, end):
        w[:order] = 0.0
        for stop in range(length, 0, -_CHUNK):
            count = min(_CHUNK, stop)
            start = stop - count
            _copy_reversed(w[order:], upstream[row, start:], count)
            _feed_back(w, a[row % len(a)], count)
            _feed_forward(chunk, w, b[row % len(b)], count)
            _copy_reversed(gradient[row, start:], chunk, count)
            if trains:
                _copy_reversed(chunk, signal[row, start:], count)
                _correlate(sums[row, 0], chunk, w, count)
                _copy_reversed(chunk, outputs[row, start:], count)
                _correlate(sums[row, 1], chunk, w, count)
            _carry(w, order, count)


@cache
def _compiled(n_bytes: int) -> tuple[Callable[..., None], Callable[..., None]]:
    rows, table = float_type(n_bytes)[:, ::1], numba.float64[:, ::1]
    first, sums = (numba.int64, numba.int64, table, rows), numba.float64[:, :, ::1]
    return (
        compile_kernel(_forward_kernel, *first, rows, table, table),
        compile_kernel(_backward_kernel, *first, sums, rows, rows, rows, table, table, numba.boolean),
    )


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernels for samples of this many bytes. They serve every order."""
    _compiled(sizes[0])


def _rows(x: Tensor) -> _Samples:
    return x.numpy(force=True).reshape(-1, x.shape[-1])


def _run(kernel: Callable[..., None], shape: Sequence[int], order: int, *arguments: Any) -> None:
    share_rows(lambda begin, end: kernel(begin, end, np.empty((2, order + _CHUNK)), *arguments), shape)


def iir_forward(signal: Tensor, b: Tensor, a: Tensor) -> Tensor:
    """``iir_reference`` of contiguous tensors."""
    outputs = signal.new_empty(signal.shape)
    _run(_compiled(signal.element_size())[0], signal.shape, a.shape[1] - 1, *map(_rows, (outputs, signal, b, a)))
    return outputs


def iir_backward(
    upstream: Tensor, b: Tensor, a: Tensor, signal: Tensor | None, outputs: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The gradient of the signal, and those of ``b`` and ``a`` stacked, which are zero without ``signal``."""
    gradient, sums = upstream.new_empty(upstream.shape), np.zeros((len(upstream) * len(a), 2, a.shape[1]))
    rows = (_rows(upstream if x is None else x) for x in (upstream, signal, outputs, b, a))
    arguments = _rows(gradient), sums, *rows, signal is not None
    _run(_compiled(upstream.element_size())[1], upstream.shape, a.shape[1] - 1, *arguments)
    of_b, of_minus_a = sums.reshape(len(upstream), len(a), 2, -1).sum(0).transpose(1, 0, 2)
    return gradient, torch.from_numpy(np.stack([of_b, -of_minus_a]))
