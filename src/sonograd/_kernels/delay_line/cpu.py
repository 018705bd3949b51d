"""The delay line on the CPU. Threads share out the rows, and keep the line in float64."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._kernels.cpu.compile import compile_kernel, float_type
from sonograd._kernels.cpu.threads import share_rows

_Array: TypeAlias = NDArray[Any]


def _forward_kernel(
    begin: int, end: int, line: _Array, readings: _Array, signal: _Array, lags: _Array, weights: _Array, feedback: float
) -> None:
    for row in range(begin, end):
        channel, reading = row % len(lags), 0.0
        for t in range(len(line)):
            line[t] = signal[row, t] + feedback * reading
            reading, place = 0.0, t - lags[channel, t]
            for j in range(min(len(weights), place + 1)):
                reading += weights[j, channel, t] * line[place - j]
            readings[row, t] = reading


def _backward_kernel(
    begin: int, end: int, line: _Array, result: _Array, upstream: _Array, lags: _Array, weights: _Array, feedback: float
) -> None:
    """``line`` gathers the gradient of ``v``, which is that of the signal. At ``t`` it is complete from ``t`` on."""
    for row in range(begin, end):
        channel, of_next = row % len(lags), 0.0
        line[:] = 0.0
        for t in range(len(line) - 1, -1, -1):
            of_reading, place = upstream[row, t] + feedback * of_next, t - lags[channel, t]
            for j in range(min(len(weights), place + 1)):
                line[place - j] += weights[j, channel, t] * of_reading
            result[row, t] = of_next = line[t]


@cache
def _compiled(n_bytes: int) -> list[Callable[..., None]]:
    rows, weights = float_type(n_bytes)[:, ::1], float_type(n_bytes)[:, :, ::1]
    types = numba.int64, numba.int64, numba.float64[::1], rows, rows, numba.int64[:, ::1], weights, numba.float64
    return [compile_kernel(kernel, *types) for kernel in (_forward_kernel, _backward_kernel)]


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernels for samples of this many bytes."""
    _compiled(*sizes)


def _run(kernel: Callable[..., None], signal: Tensor, lags: Tensor, weights: Tensor, feedback: float) -> Tensor:
    result = signal.new_empty(signal.shape)
    arrays = [x.numpy(force=True) for x in (result.flatten(0, 1), signal.flatten(0, 1), lags, weights)]
    share_rows(lambda begin, end: kernel(begin, end, np.empty(signal.shape[2]), *arrays, feedback), signal.shape)
    return result


def delay_line_forward(signal: Tensor, lags: Tensor, weights: Tensor, feedback: float) -> Tensor:
    """``delay_line_reference`` of contiguous tensors."""
    return _run(_compiled(signal.element_size())[0], signal, lags, weights, feedback)


def delay_line_backward(upstream: Tensor, lags: Tensor, weights: Tensor, feedback: float) -> Tensor:
    """The gradient of the signal, given that of the readings."""
    return _run(_compiled(upstream.element_size())[1], upstream, lags, weights, feedback)
