"""FIR filters on the CPU: short ones directly, and long ones by overlap-save on the FFT's tiles.

A *job* is a run of outputs in one row. It copies the inputs that they reach into a line, with whatever lies beyond the
row's ends, so that the arithmetic knows of no edge. In a tile, the lanes are neighbouring blocks of that line.
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from numba.cpython.unsafe.tuple import tuple_setitem
from torch import Tensor

from sonograd._ops.fir import Filtering, filtering_of, taps_of_rows
from sonograd._ops.fir.gradients import fill_gradients
from sonograd._runtime.cpu.arithmetic import copy, copy_extended, plus_minus, times
from sonograd._runtime.cpu.compile import Complexes, FloatRows, Floats, Integers, Kernel, Span, flat, inline, routine
from sonograd._runtime.cpu.fft import Tables, bin_pair, get, put, put_bin_pair_gradient, tables, transform
from sonograd._runtime.cpu.frames import for_rows, place_of, share_jobs
from sonograd._runtime.cpu.simd import LANES, fma, load, load_columns, splat, store
from sonograd._runtime.fused import Call

#: Beyond this many taps, the FFT is faster.
_MOST_DIRECT_TAPS = 40

#: The direct route keeps this many vectors of sums in registers, and gives a job this many outputs.
_SUMS, _DIRECT_RUN = 8, 2048


class _Batch(NamedTuple):
    filtering: Filtering
    inputs: Floats
    outputs: Floats
    #: How many steps each row is shorter than the tensors.
    missing: Integers
    #: The outputs of a job.
    run: int
    #: 1 if all rows have the same filters, and else the number of rows.
    n_banks: int


@inline
def _locate(job: int, batch: _Batch) -> tuple[int, int, int]:
    """The row of a job, its first output, and how many it has."""
    row, index = divmod(job, -(-batch.filtering.out_length // batch.run))
    return row, index * batch.run, min(batch.run, batch.filtering.out_length - index * batch.run)


@inline
def _filter_of(row: int, band: int, batch: _Batch) -> int:
    return row % batch.n_banks * batch.filtering.n_in * batch.filtering.n_out + band


@inline
def _read(line: Floats, size: int, batch: _Batch, row: int, band: int, first: int) -> None:
    """Fill ``line`` with ``size`` inputs, from the one under the first tap of output ``first`` on."""
    filtering = batch.filtering
    origin, length = (row * filtering.n_in + band) * filtering.in_length, filtering.in_length - batch.missing[row]
    copy_extended(line, size, batch.inputs, origin, length, first - filtering.left, filtering.repeats_edges)


@routine
def _write(line: Floats, count: int, batch: _Batch, row: int, band: int, first: int) -> None:
    """Store ``count`` outputs from ``first`` on. Those past the row's own are zero."""
    filtering = batch.filtering
    start = (row * filtering.n_out + band) * filtering.out_length + first
    own = min(max(filtering.out_length - batch.missing[row] - first, 0), count)
    copy(batch.outputs, start, line, 0, own)
    batch.outputs[start + own : start + count] = 0.0


@inline
def _add_products(sums: Floats, count: int, line: Floats, taps: Floats, is_first: bool) -> None:
    zero = splat(0.0)
    for block in range(0, count, _SUMS * LANES):
        totals = (zero, zero, zero, zero, zero, zero, zero, zero)  # a tuple stays in registers
        for k in range(len(taps)):
            tap = splat(taps[np.uint64(k)])
            for i in range(_SUMS):
                totals = tuple_setitem(totals, i, fma(tap, load(line, block + i * LANES + k), totals[i]))
        for i in range(_SUMS):
            store(sums, block + i * LANES, totals[i] if is_first else totals[i] + load(sums, block + i * LANES))


@Kernel
def _direct_kernel(jobs: Span, scratch: FloatRows, batch: _Batch, taps: FloatRows) -> None:
    line, sums, filtering = scratch[0], scratch[1], batch.filtering
    for job in range(*jobs):
        row, first, count = _locate(job, batch)
        size = -(-count // (_SUMS * LANES)) * _SUMS * LANES + filtering.n_taps - 1
        for to in range(filtering.n_out):
            for source in range(filtering.n_in):
                if to == 0:
                    _read(line, size, batch, row, source, first)
                _add_products(sums, count, line, taps[_filter_of(row, to + source, batch)], source == 0)
            _write(sums, count, batch, row, to, first)


@inline
def _cut_into_blocks(tile: Floats, line: Floats, hop: int, fft: Tables) -> None:
    for block in range(0, 2 * len(fft.slots), LANES):
        samples = load_columns(line, block, hop)
        for i in range(LANES):
            store(tile, place_of(block + i, fft), samples[i])


@inline
def _join_blocks(line: Floats, tile: Floats, hop: int) -> None:
    for block in range(0, hop, LANES):
        pieces = load_columns(tile, block * LANES, LANES)
        for lane in range(LANES):
            store(line, lane * hop + block, pieces[lane])


@inline
def _add_filtered(
    y: Floats, sums: Floats, x: Floats, response: Complexes, fft: Tables, ends: tuple[bool, bool]
) -> None:
    """Add the bins of ``x`` times ``response`` to ``sums``. The last term leaves them in ``y``, to be inverted."""
    top, (is_first, is_last) = len(fft.slots), ends
    for k in range(len(fft.rotations)):
        low, high = bin_pair(x, fft, k)
        low, high = times(low, response[np.uint64(k)]), times(high, response[np.uint64(top - k)])
        if not is_first:
            low, high = plus_minus(low, get(sums, k))[0], plus_minus(high, get(sums, top - k))[0]
        if is_last:
            put_bin_pair_gradient(y, fft, k, low, high)
        else:
            put(sums, k, low)
            put(sums, top - k, high)


@Kernel
def _overlap_save_kernel(jobs: Span, scratch: FloatRows, batch: _Batch, responses: Complexes, fft: Tables) -> None:
    line, x, y, sums, filtering = scratch[0], scratch[1], scratch[2], scratch[3], batch.filtering
    hop, n_bins = batch.run // LANES, len(fft.slots) + 1
    for job in range(*jobs):
        row, first, count = _locate(job, batch)
        for to in range(filtering.n_out):
            for source in range(filtering.n_in):
                if to == 0:
                    _read(line, (LANES - 1) * hop + 2 * len(fft.slots), batch, row, source, first)
                    _cut_into_blocks(x, line, hop, fft)
                    transform(x, fft)
                response = responses[_filter_of(row, to + source, batch) * n_bins :]
                _add_filtered(y, sums, x, response, fft, (source == 0, source == filtering.n_in - 1))
            transform(y, fft)
            _join_blocks(line, y, hop)
            _write(line, count, batch, row, to, first)


def _hop(n_fft: int, n_taps: int) -> int:
    """The outputs of a block that do not wrap around, in whole vectors."""
    return (n_fft - n_taps + 1) // LANES * LANES


@lru_cache
def _choose_size(n_taps: int, length: int) -> int:
    """The size of FFT at which a row takes the least work. Each sample of a larger one costs more, in cache too."""
    sizes = [factor << shift for shift in range(5, 15) for factor in (4, 5, 6) if _hop(factor << shift, n_taps) > 0]
    return min(sizes, key=lambda n_fft: math.ceil(length / (LANES * _hop(n_fft, n_taps))) * n_fft**1.2)


def _responses(taps: Tensor, n_fft: int) -> Complexes:
    """What turns the unpacked bins of a block into those whose adjoint transform is its correlation with the taps."""
    bins = torch.fft.rfft(taps / (2 * n_fft), n_fft).conj_physical_()
    bins[..., :: n_fft // 2] *= 0.5
    return flat(bins)


def _run(call: Call, filtering: Filtering, inputs: Tensor, outputs: Tensor) -> None:
    taps, n_taps, length = taps_of_rows(call).detach(), filtering.n_taps, call.signal.shape[-1]
    taps = taps.flip(2) if filtering.is_reversed else taps
    if n_taps <= _MOST_DIRECT_TAPS:
        kernel, run, n_vectors = _direct_kernel, _DIRECT_RUN, (_DIRECT_RUN + n_taps) // LANES
        filters: tuple[object, ...] = (flat(taps).reshape(-1, n_taps),)
    else:
        n_fft = _choose_size(n_taps, filtering.out_length)
        kernel, run, n_vectors = _overlap_save_kernel, LANES * _hop(n_fft, n_taps), n_fft
        filters = _responses(taps, n_fft), tables(n_fft)
    missing = length - for_rows(call.lengths, length, call.signal)
    batch = _Batch(filtering, flat(inputs), flat(outputs), missing, run, len(taps))
    n_jobs, n_samples = len(missing) * -(-filtering.out_length // run), max(inputs.numel(), outputs.numel())
    share_jobs(lambda jobs, scratch: kernel(jobs, scratch, batch, *filters), n_jobs, n_samples, 4, n_vectors)


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    _run(call, filtering_of(call, False), call.signal, outputs)


backward = partial(fill_gradients, _run)
