"""Recursive filters on the CPU. Threads share out the rows.

A row passes through float64 *lines* a chunk at a time. A line holds the last ``order`` values of the chunk before,
followed by the chunk. Only the feedback is serial; the other loops run along a line, and vectorise.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sonograd._runtime.cpu.arithmetic import dot
from sonograd._runtime.cpu.compile import DoubleRows, Doubles, Kernel, SampleRows, Span, routine, rows
from sonograd._runtime.cpu.threads import share_rows
from sonograd._runtime.fused import Call

_CHUNK = 1024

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
def _carry(line: Doubles, order: int, count: int) -> None:
    """Keep the end of a chunk for the next. In silence the state would decay into subnormals, which are slow."""
    for k in range(order):
        line[k] = 0.0 if abs(line[count + k]) < 1e-300 else line[count + k]


@routine
def _feed_forward(chunk: Doubles, line: Doubles, b: Doubles, count: int) -> None:
    chunk[:count] = 0.0
    for k in range(len(b)):
        tap, delayed = b[k], line[len(b) - 1 - k :]
        for t in range(count):
            chunk[t] += tap * delayed[t]


@routine
def _feed_back(line: Doubles, a: Doubles, count: int) -> None:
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


@routine
def _correlate(sums: Doubles, chunk: Doubles, line: Doubles, count: int) -> None:
    for k in range(len(sums)):
        sums[k] += dot(chunk[:count], line[len(sums) - 1 - k :])


@Kernel
def _forward_kernel(
    own: Span, lines: DoubleRows, outputs: SampleRows, signal: SampleRows, b: DoubleRows, a: DoubleRows
) -> None:
    x, y, order, length = lines[0], lines[1], a.shape[1] - 1, signal.shape[1]
    for row in range(*own):
        x[:order] = y[:order] = 0.0
        for start in range(0, length, _CHUNK):
            count = min(_CHUNK, length - start)
            _copy(x[order:], signal[row, start:], count)
            _feed_forward(y[order:], x, b[row % len(b)], count)
            _feed_back(y, a[row % len(a)], count)
            _copy(outputs[row, start:], y[order:], count)
            _carry(x, order, count)
            _carry(y, order, count)


@Kernel
def _backward_kernel(
    own: Span,
    lines: DoubleRows,
    gradient: SampleRows,
    sums: DoubleRows,
    upstream: SampleRows,
    signal: SampleRows,
    outputs: SampleRows,
    b: DoubleRows,
    a: DoubleRows,
    trains: bool,
) -> None:
    """Time runs backward in the lines. If ``trains``, ``sums`` gets each row's correlations of ``w`` with x and y."""
    w, chunk, order, length = lines[0], lines[1], a.shape[1] - 1, signal.shape[1]
    for row in range(*own):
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
                _correlate(sums[2 * row], chunk, w, count)
                _copy_reversed(chunk, outputs[row, start:], count)
                _correlate(sums[2 * row + 1], chunk, w, count)
            _carry(w, order, count)


def _run(kernel: Kernel, signal: Tensor, a: Tensor, *arguments: Any) -> None:
    share_rows(lambda own: kernel(own, np.empty((2, a.shape[-1] - 1 + _CHUNK)), *arguments), signal.shape)


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    signal, b, a = call
    _run(_forward_kernel, signal, a, *map(rows, (outputs, signal, b, a)))


def backward(call: Call, upstream: Tensor, outputs: Tensor | None, *gradients: Tensor | None) -> None:
    """Fill in the gradients."""
    (signal, b, a), (of_signal, of_b, of_a) = call, gradients
    of_outputs = rows(upstream)
    sums = np.zeros((2 * len(of_outputs), a.shape[-1]))
    gradient = np.empty_like(of_outputs) if of_signal is None else rows(of_signal)
    kept = (of_outputs, of_outputs) if outputs is None else (rows(signal), rows(outputs))
    _run(_backward_kernel, signal, a, gradient, sums, of_outputs, *kept, rows(b), rows(a), outputs is not None)
    for side, (of_side, sign) in enumerate(((of_b, 1), (of_a, -1))):
        if of_side is not None:
            rows(of_side)[:] = sign * sums[side::2].reshape(-1, *a.shape).sum(0)
