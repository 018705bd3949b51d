"""The delay line on the CPU. Threads share out the rows, and keep the line in float64."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sonograd._runtime.cpu.compile import Doubles, IntegerRows, Kernel, SampleRows, Span, rows
from sonograd._runtime.cpu.threads import share_rows
from sonograd._runtime.fused import Call

#: The lags, the weights and the feedback.
_Taps: TypeAlias = tuple[IntegerRows, Annotated[NDArray[Any], None, 3], float]


@Kernel
def _forward_kernel(own: Span, line: Doubles, readings: SampleRows, signal: SampleRows, taps: _Taps) -> None:
    lags, weights, feedback = taps
    for row in range(*own):
        channel, reading = row % len(lags), 0.0
        for t in range(len(line)):
            line[t] = signal[row, t] + feedback * reading
            reading, place = 0.0, t - lags[channel, t]
            for j in range(min(len(weights), place + 1)):
                reading += weights[j, channel, t] * line[place - j]
            readings[row, t] = reading


@Kernel
def _backward_kernel(own: Span, line: Doubles, result: SampleRows, upstream: SampleRows, taps: _Taps) -> None:
    """``line`` gathers the gradient of ``v``, which is that of the signal. At ``t`` it is complete from ``t`` on."""
    lags, weights, feedback = taps
    for row in range(*own):
        channel, of_next = row % len(lags), 0.0
        line[:] = 0.0
        for t in range(len(line) - 1, -1, -1):
            of_reading, place = upstream[row, t] + feedback * of_next, t - lags[channel, t]
            for j in range(min(len(weights), place + 1)):
                line[place - j] += weights[j, channel, t] * of_reading
            result[row, t] = of_next = line[t]


def _run(kernel: Kernel, call: Call, result: Tensor, signal: Tensor) -> None:
    taps = rows(call.lags), rows(call.weights).reshape(call.weights.shape), call.feedback
    arguments = rows(result), rows(signal), taps
    share_rows(lambda own: kernel(own, np.empty(signal.shape[2]), *arguments), signal.shape)


def forward(call: Call, readings: Tensor) -> None:
    """Fill in the readings."""
    _run(_forward_kernel, call, readings, call.signal)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    _run(_backward_kernel, call, gradient, upstream)
