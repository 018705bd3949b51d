"""Resampling on the CPU. Each lane of a vector takes a line, so that a weight is one number for all of them.

A *job* is a run of outputs in ``LANES`` lines. Every output is the same sum in the same order wherever it is made, so
the results depend neither on the threads nor on the rest of the batch.
"""

import numpy as np
from torch import Tensor

from sonograd._ops.resample import count_transposed_taps
from sonograd._ops.resample.lines import Lines, cut_lines
from sonograd._runtime.cpu.arithmetic import copy
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, flat, inline, routine, rows
from sonograd._runtime.cpu.frames import share_jobs
from sonograd._runtime.cpu.simd import LANES, fma, load, load_columns, splat, store
from sonograd._runtime.fused import Call

#: A run moves on by about this many inputs, or has this many outputs, so that its tiles stay in the first cache.
_RUN_SIZE = 192

#: These take about as long as one sample does in the spectral kernels.
_PRODUCTS_PER_SAMPLE = 32


@inline
def _vectors(count: int) -> int:
    return -(-count // LANES)


@routine
def _load_inputs(tile: Floats, stage: Floats, signal: Floats, lines: Lines, first: int, shift: int, span: int) -> None:
    """Fill ``tile`` with the inputs from ``shift`` on of the lines from ``first`` on. Spare lanes repeat the last."""
    size = _vectors(span) * LANES
    for lane in range(LANES):
        row, index = divmod(min(first + lane, lines.n_lines - 1), lines.per_row)
        start = index * lines.n_in + shift
        begin, end = max(-start, 0), min(lines.in_length - start, size)
        if end - begin < size:
            stage[lane * size : (lane + 1) * size] = 0.0
        copy(stage, lane * size + begin, signal, row * lines.in_length + start + begin, max(end - begin, 0))
    for block in range(0, size, LANES):
        columns = load_columns(stage, block, size)
        for i in range(LANES):
            store(tile, (block + i) * LANES, columns[i])


@routine
def _store_outputs(
    outputs: Floats, stage: Floats, tile: Floats, lines: Lines, first: int, shift: int, run: int
) -> None:
    """The inverse of ``_load_inputs``."""
    size = _vectors(run) * LANES
    for block in range(0, size, LANES):
        pieces = load_columns(tile, block * LANES, LANES)
        for lane in range(LANES):
            store(stage, lane * size + block, pieces[lane])
    for lane in range(min(LANES, lines.n_lines - first)):
        row, index = divmod(first + lane, lines.per_row)
        start = index * lines.n_out + shift
        copy(outputs, row * lines.out_length + start, stage, lane * size, max(min(lines.out_length - start, run), 0))


@inline
def _weigh(sums: Floats, to: int, taps: Floats, inputs: Floats, start: int) -> None:
    """One output. Its taps are even in number, and two sums keep each product from waiting for the last."""
    even = odd = splat(0.0)
    for k in range(0, len(taps), 2):
        even = fma(splat(taps[np.uint64(k)]), load(inputs, (start + k) * LANES), even)
        odd = fma(splat(taps[np.uint64(k + 1)]), load(inputs, (start + k + 1) * LANES), odd)
    store(sums, to * LANES, even + odd)


@Kernel
def _forward_kernel(
    jobs: Span, scratch: FloatRows, outputs: Floats, signal: Floats, kernel: FloatRows, lines: Lines, run: int
) -> None:
    stage, inputs, sums = scratch[0], scratch[1], scratch[2]
    (n_phases, n_taps), n_runs = kernel.shape, -(-lines.n_out // run)
    whole, fraction = divmod(lines.n_in, lines.n_out)
    for job in range(*jobs):
        first_line, first_output = job // n_runs * LANES, job % n_runs * run
        count = min(run, lines.n_out - first_output)
        first_input, remainder = divmod(first_output * lines.n_in, lines.n_out)
        span = (remainder + (count - 1) * lines.n_in) // lines.n_out + n_taps
        _load_inputs(inputs, stage, signal, lines, first_line, first_input - (n_taps // 2 - 1), span)
        lag, phase = 0, first_output % n_phases
        for i in range(count):  # these steps spare two divisions, which would take as long as the sum
            _weigh(sums, i, kernel[phase], inputs, lag)
            lag, remainder, phase = lag + whole, remainder + fraction, phase + 1 if phase + 1 < n_phases else 0
            if remainder >= lines.n_out:
                lag, remainder = lag + 1, remainder - lines.n_out
        _store_outputs(outputs, stage, sums, lines, first_line, first_output, count)


@Kernel
def _transpose_kernel(transposed: FloatRows, kernel: FloatRows) -> None:
    (n_in, size), (n_out, n_taps) = transposed.shape, kernel.shape
    for phase in range(n_in):
        for k in range(size):
            output = phase * n_out // n_in + 1 - size // 2 + k
            tap = phase - (output * n_in // n_out + 1 - n_taps // 2)
            transposed[phase, k] = kernel[output % n_out, tap] if 0 <= tap < n_taps else 0.0


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    signal, kernel, n_in, n_out, length = call
    run = (_RUN_SIZE * n_out // max(n_in, n_out) // LANES + 1) * LANES
    lines = cut_lines(signal, n_in, n_out, length, min(run, -(-length // LANES)))
    run = min(run, lines.n_out)
    arguments = flat(outputs), flat(signal), rows(kernel), lines, run
    n_jobs = -(-lines.n_lines // LANES) * -(-lines.n_out // run)
    n_samples = outputs.numel() * kernel.shape[1] // _PRODUCTS_PER_SAMPLE
    n_vectors = max(run, run * n_in // n_out + kernel.shape[1])
    share_jobs(lambda jobs, scratch: _forward_kernel(jobs, scratch, *arguments), n_jobs, n_samples, 3, n_vectors)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    signal, kernel, n_in, n_out, _ = call
    transposed = kernel.new_empty(n_in, count_transposed_taps(kernel, n_in, n_out))
    _transpose_kernel(rows(transposed), rows(kernel))
    forward((upstream, transposed, n_out, n_in, signal.shape[1]), gradient)
