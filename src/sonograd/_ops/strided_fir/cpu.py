"""Strided filters on the CPU. Both directions are one small product of matrices, whose columns lie in the lanes.

Going forward, its rows are bands and its columns frames. Going backward, its rows are frames and its columns taps, and
rows that stand a hop apart are added up where they overlap. A *job* writes one run of a row, and nothing else.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.grad import conv1d_weight

from sonograd._core import padded
from sonograd._core.framing import count_frames
from sonograd._runtime.cpu.arithmetic import copy, copy_extended
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, flat, inline
from sonograd._runtime.cpu.frames import share_jobs
from sonograd._runtime.cpu.simd import LANES, fma, load, load_columns, splat, store
from sonograd._runtime.fused import Call

#: The rows and the vectors of a block of the product. With their factors, its sums fill 16 registers.
_ROWS, _VECTORS = 4, 3
_COLUMNS = _VECTORS * LANES

#: A job of the backward pass has this many hops, beside those that the frames before it reach into.
_HOPS = 64


class _Shape(NamedTuple):
    length: int
    n_frames: int
    n_bands: int
    n_taps: int
    hop: int
    left: int
    #: The frames or samples of a job.
    run: int


@inline
def _add_block(c: Floats, c_row: int, a: Floats, a_steps: Span, b: Floats, b_row: int, depth: int) -> None:
    """``c[i * c_row + j] += sum_k a[i * a_steps[0] + k * a_steps[1]] * b[k * b_row + j]``, for one block."""
    zero = splat(0.0)
    sums = (zero, zero, zero, zero, zero, zero, zero, zero, zero, zero, zero, zero)  # a tuple stays in registers
    for k in range(depth):
        for i in range(_ROWS):
            factor = splat(a[np.uint64(i * a_steps[0] + k * a_steps[1])])
            for j in range(_VECTORS):
                total = fma(factor, load(b, k * b_row + j * LANES), sums[i * _VECTORS + j])
                sums = tuple_setitem(sums, i * _VECTORS + j, total)
    for i in range(_ROWS):
        for j in range(_VECTORS):
            store(c, i * c_row + j * LANES, load(c, i * c_row + j * LANES) + sums[i * _VECTORS + j])


@Kernel
def _forward_kernel(
    jobs: Span, scratch: FloatRows, outputs: Floats, signal: Floats, taps: Floats, shape: _Shape
) -> None:
    line, frames, sums = scratch[0], scratch[1], scratch[2]
    length, n_frames, n_bands, n_taps, hop, left, run = shape
    for job in range(*jobs):
        row, index = divmod(job, -(-n_frames // run))
        first = index * run
        copy_extended(line, (run - 1) * hop + n_taps + LANES, signal, row * length, length, first * hop - left, False)
        for frame in range(0, run, LANES):
            for k in range(0, n_taps, LANES):
                samples = load_columns(line, frame * hop + k, hop)
                for i in range(LANES):
                    store(frames, (k + i) * run + frame, samples[i])
        for band in range(0, n_bands, _ROWS):
            sums[: _ROWS * run] = 0.0
            _add_block(sums, run, taps[band * n_taps :], (n_taps, 1), frames, run, n_taps)
            for i in range(min(_ROWS, n_bands - band)):
                copy(outputs, (row * n_bands + band + i) * n_frames + first, sums, i * run, min(run, n_frames - first))


@Kernel
def _backward_kernel(
    jobs: Span, scratch: FloatRows, gradient: Floats, upstream: Floats, taps: Floats, shape: _Shape
) -> None:
    line, weights = scratch[0], scratch[1]
    length, n_frames, n_bands, n_taps, hop, left, run = shape
    width = len(taps) // n_bands
    for job in range(*jobs):
        row, index = divmod(job, -(-length // run))
        begin, end = index * run, min((index + 1) * run, length)
        first = (begin + left - n_taps + 1) // hop  # no frame before it reaches the run, and it begins before that
        count = -(-((end - 1 + left) // hop + 1 - first) // _ROWS) * _ROWS
        for band in range(n_bands):
            copy_extended(
                weights[band * count :], count, upstream, (row * n_bands + band) * n_frames, n_frames, first, False
            )
        line[: count * hop + width] = 0.0
        for k in range(0, width, _COLUMNS):
            for frame in range(0, count, _ROWS):
                _add_block(line[frame * hop + k :], hop, weights[frame:], (1, count), taps[k:], width, n_bands)
        copy(gradient, row * length + begin, line, begin + left - first * hop, end - begin)


def _run(kernel: Kernel, call: Call, result: Tensor, source: Tensor, taps: Tensor, run: int, room: int) -> None:
    signal, framing = call.signal, call.framing
    length, n_frames = signal.shape[-1], count_frames(signal.shape[-1], framing)
    shape = _Shape(length, n_frames, len(call.taps), framing.size, framing.hop, framing.left, run)
    arguments, n_jobs = (
        (flat(result), flat(source), flat(taps), shape),
        signal.numel() // length * -(-result.shape[-1] // run),
    )
    share_jobs(lambda jobs, scratch: kernel(jobs, scratch, *arguments), n_jobs, signal.numel(), 3, room // LANES)


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    taps, room = pad(call.taps, [0, 0, 0, -len(call.taps) % _ROWS]), _COLUMNS * (max(call.framing[:2]) + LANES)
    _run(_forward_kernel, call, outputs, call.signal, taps, _COLUMNS, room)


def backward(call: Call, upstream: Tensor, of_signal: Tensor | None, of_taps: Tensor | None) -> None:
    """Fill in the gradients. That of the taps is left to PyTorch's convolution, which need not copy the frames."""
    (n_bands, size), hop = call.taps.shape, call.framing.hop
    if of_signal is not None:
        taps, overlap = pad(call.taps, [0, -size % _COLUMNS]), size // hop + 1
        n_hops = max(_HOPS, 8 * overlap)
        room = (n_hops + overlap + 2 * _ROWS) * max(hop, n_bands) + taps.shape[1]
        _run(_backward_kernel, call, of_signal, upstream, taps, n_hops * hop, room)
    if of_taps is not None:
        signal = padded.extend(call.signal, call.framing, None)
        signal, upstream = signal.reshape(-1, 1, signal.shape[-1]), upstream.reshape(-1, *upstream.shape[-2:])
        of_taps.copy_(conv1d_weight(signal, (n_bands, 1, size), upstream, hop)[:, 0])
