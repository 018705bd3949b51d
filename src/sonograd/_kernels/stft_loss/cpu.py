"""The moments and their gradient on the CPU.

Threads share out the *samples* of the batch. Going forward, a thread measures the frames centred on its samples.
Going backward, it computes every frame that reaches them, and writes to no others. Each sum is thus made by one thread
in the order of the frames, and the results do not depend on the number of threads.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from sonograd._kernels.cpu.arithmetic import Complex, log, power, scaled, sign
from sonograd._kernels.cpu.compile import compile_kernel, inline
from sonograd._kernels.cpu.fft import Tables, bin_pair, put_bin_pair_gradient, tables, transform
from sonograd._kernels.cpu.frames import add_frames, allocate, load_frames
from sonograd._kernels.cpu.simd import LANES, Floats, Lanes, fma, if_less, load, splat, sqrt, store
from sonograd._kernels.cpu.threads import LEAST_SHARE, share_out
from sonograd._kernels.layout import Layout, lay_out
from sonograd._kernels.stft_loss.reference import N_MOMENTS, Resolution

#: Pairs of bins that are summed before they join a frame's total. One long float32 sum would drift by 1e-5.
_RUN = 16

_Four = tuple[Lanes, Lanes, Lanes, Lanes]


@inline
def _level(bin_power: Lanes, floor: Lanes) -> Lanes:
    return sqrt(if_less(bin_power, floor, floor, bin_power))


@inline
def _add_bin(sums: _Four, estimate: Complex, target: Complex, floor: Lanes, squared: bool) -> _Four:
    x, y = _level(power(estimate), floor), _level(power(target), floor)
    gap, log_gap = x - y, log(x / y)
    return (
        fma(gap, gap, sums[0]),
        fma(y, y, sums[1]),
        sums[2] + (log_gap * log_gap if squared else abs(log_gap)),
        sums[3] + (gap * gap if squared else abs(gap)),
    )


def _forward_kernel(
    sums: Floats,
    estimate: Floats,
    target: Floats,
    frames: tuple[int, int],
    layout: Layout,
    window: Floats,
    fft: Tables,
    power_floor: float,
    squared: bool,
    scratch: Floats,
) -> None:
    """Write the sums over the bins of each of ``frames`` to ``sums``, which is ``(moment, frame)``."""
    stage, x, y = scratch[0], scratch[1], scratch[2]
    zero, floor, n_pairs = splat(0.0), splat(power_floor), len(fft.rotations)
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        load_frames(x, stage, estimate, first, count, layout, window, fft)
        transform(x, fft)
        load_frames(y, stage, target, first, count, layout, window, fft)
        transform(y, fft)

        totals = zero, zero, zero, zero
        for run in range(0, n_pairs, _RUN):
            part = zero, zero, zero, zero
            for k in range(run, min(run + _RUN, n_pairs)):
                (x_low, x_high), (y_low, y_high) = bin_pair(x, fft, k), bin_pair(y, fft, k)
                part = _add_bin(part, x_low, y_low, floor, squared)
                if 2 * k != len(fft.slots):  # the middle bin is its own partner
                    part = _add_bin(part, x_high, y_high, floor, squared)
            totals = totals[0] + part[0], totals[1] + part[1], totals[2] + part[2], totals[3] + part[3]

        for moment in range(N_MOMENTS):
            store(stage, 0, totals[moment])
            for lane in range(count):
                sums[moment, first + lane] = stage[lane]


@inline
def _bin_gradient(own: Complex, other: Complex, weights: _Four, floor: Lanes, squared: bool) -> Complex:
    a, b = _level(power(own), floor), _level(power(other), floor)
    gap, inverse = a - b, splat(1.0) / a
    slope = gap + gap if squared else sign(gap)
    log_slope = splat(2.0) * log(a / b) if squared else slope
    of_level = fma(
        weights[0], gap + gap, fma(weights[1], a + a, fma(weights[2] * log_slope, inverse, weights[3] * slope))
    )
    return scaled(own, if_less(power(own), floor, splat(0.0), of_level * inverse))


def _backward_kernel(
    gradient: Floats,
    owned: tuple[int, int],
    row_weights: Floats,
    signal: Floats,
    other: Floats,
    frames: tuple[int, int],
    layout: Layout,
    window: Floats,
    fft: Tables,
    power_floor: float,
    squared: bool,
    scratch: Floats,
) -> None:
    """Add what ``frames`` contribute to the ``owned`` part of ``gradient``. The weights are ``(row, moment)``."""
    stage, x, y, adjoint = scratch[0], scratch[1], scratch[2], scratch[3]
    floor = splat(power_floor)
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        load_frames(x, stage, signal, first, count, layout, window, fft)
        transform(x, fft)
        load_frames(y, stage, other, first, count, layout, window, fft)
        transform(y, fft)

        for lane in range(LANES):
            row = (first + min(lane, count - 1)) // layout.n_frames
            for moment in range(N_MOMENTS):
                stage[moment * LANES + lane] = row_weights[row, moment]
        weights = load(stage, 0), load(stage, LANES), load(stage, 2 * LANES), load(stage, 3 * LANES)

        for k in range(len(fft.rotations)):
            (x_low, x_high), (y_low, y_high) = bin_pair(x, fft, k), bin_pair(y, fft, k)
            low = _bin_gradient(x_low, y_low, weights, floor, squared)
            high = _bin_gradient(x_high, y_high, weights, floor, squared)
            put_bin_pair_gradient(adjoint, fft, k, low, high)
        transform(adjoint, fft)
        add_frames(adjoint, stage, gradient, first, count, layout, window, range(owned[0], owned[1]))


@cache
def _compiled() -> tuple[Callable[..., None], Callable[..., None]]:
    flat, table, pair = numba.float32[::1], numba.float32[:, ::1], numba.types.UniTuple(numba.int64, 2)
    layout, fft = numba.typeof(Layout(0, 0, 0, 0, 0)), numba.typeof(tables(32))
    common = (flat, flat, pair, layout, flat, fft, numba.float32, numba.boolean, table)
    return compile_kernel(_forward_kernel, table, *common), compile_kernel(_backward_kernel, flat, pair, table, *common)


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernels, which serve every size."""
    _compiled()


def _settings(resolution: Resolution, layout: Layout) -> tuple[Any, ...]:
    window = resolution.window.numpy(force=True)
    return layout, window, tables(resolution.n_fft), resolution.power_floor, resolution.squared


def _frame_at(layout: Layout, offset: int, shift: int = 0) -> int:
    """The first frame that is centred ``shift`` samples after ``offset`` or later, looking no further than its row."""
    row, position = divmod(offset, layout.length)
    return row * layout.n_frames + min(max(-(-(position + shift) // layout.hop_length), 0), layout.n_frames)


def moments_forward(estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution]) -> Tensor:
    """``moments_reference`` of contiguous float32 signals."""
    kernel, (n_rows, length) = _compiled()[0], estimate.shape
    signals = estimate.numpy(force=True).ravel(), target.numpy(force=True).ravel()
    layouts = [lay_out(length, each.n_fft, each.hop_length, len(each.window)) for each in resolutions]
    settings = [_settings(*pair) for pair in zip(resolutions, layouts, strict=True)]
    sums = [np.empty((N_MOMENTS, n_rows * layout.n_frames), np.float32) for layout in layouts]

    def work(shares: Iterator[tuple[int, int]]) -> None:
        scratch = allocate(3, max(resolution.n_fft for resolution in resolutions))
        for begin, end in shares:
            for i, layout in enumerate(layouts):
                kernel(sums[i], *signals, (_frame_at(layout, begin), _frame_at(layout, end)), *settings[i], scratch)

    share_out(work, n_rows * length, LEAST_SHARE)
    means = [
        of_frames.reshape(N_MOMENTS, n_rows, -1).mean(-1, dtype=np.float64).T / (resolution.n_fft // 2 + 1)
        for of_frames, resolution in zip(sums, resolutions, strict=True)
    ]
    return torch.from_numpy(np.array(means, np.float32))


def moments_backward(
    upstream: Tensor, signal: Tensor, other: Tensor, is_target: bool, resolutions: Sequence[Resolution]
) -> Tensor:
    """The gradient of ``signal``, given that of the moments."""
    kernel, (n_rows, length) = _compiled()[1], signal.shape
    signals = signal.numpy(force=True).ravel(), other.numpy(force=True).ravel()
    layouts = [lay_out(length, each.n_fft, each.hop_length, len(each.window)) for each in resolutions]
    settings = [_settings(*pair) for pair in zip(resolutions, layouts, strict=True)]
    n_bins = [(each.n_fft // 2 + 1) * layout.n_frames for each, layout in zip(resolutions, layouts, strict=True)]
    weights = upstream.numpy(force=True) / np.array(n_bins, np.float32)[:, None, None]
    if not is_target:
        weights[..., 1] = 0
    gradient = signal.new_empty(n_rows, length)
    flat = gradient.numpy().ravel()

    def work(shares: Iterator[tuple[int, int]]) -> None:
        scratch = allocate(4, max(resolution.n_fft for resolution in resolutions))
        for begin, end in shares:
            flat[begin:end] = 0
            for i, layout in enumerate(layouts):
                frames = _frame_at(layout, begin, -layout.reach), _frame_at(layout, end - 1, layout.reach + 1)
                kernel(flat, (begin, end), weights[i], *signals, frames, *settings[i], scratch)

    share_out(work, n_rows * length, LEAST_SHARE)
    return gradient
