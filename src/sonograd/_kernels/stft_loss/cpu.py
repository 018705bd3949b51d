"""The moments and their gradient on the CPU."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._kernels.cpu.arithmetic import Complex, log, power, scaled, sign
from sonograd._kernels.cpu.compile import compile_kernel, inline
from sonograd._kernels.cpu.fft import Tables, bin_pair, put_bin_pair_gradient, tables, transform
from sonograd._kernels.cpu.frames import Lengths, add_frames, framing_types, is_idle, load_frames
from sonograd._kernels.cpu.sharing import Span, anchored_on, flat, reaching, row_ends, share_samples
from sonograd._kernels.cpu.simd import LANES, Floats, Lanes, fma, if_less, load, splat, sqrt, store
from sonograd._kernels.layout import Layout, lay_out
from sonograd._kernels.stft_loss.fields import from_fields
from sonograd._kernels.stft_loss.reference import N_MOMENTS, Resolution

#: Pairs of bins that are summed before they join a frame's total. One long float32 sum would drift by 1e-5.
_RUN = 16

_Four = tuple[Lanes, Lanes, Lanes, Lanes]

#: The floor of a power, and the floor and the offset under the logarithm.
_Floors = tuple[Lanes, Lanes, Lanes]


@inline
def _level(bin_power: Lanes, floors: _Floors) -> Lanes:
    return sqrt(if_less(bin_power, floors[0], floors[0], bin_power))


@inline
def _lifted(level: Lanes, floors: _Floors) -> Lanes:
    return if_less(level, floors[1], floors[1], level) + floors[2]


@inline
def _add_bin(sums: _Four, estimate: Complex, target: Complex, floors: _Floors, squared: bool) -> _Four:
    x, y = _level(power(estimate), floors), _level(power(target), floors)
    gap, log_gap = x - y, log(_lifted(x, floors) / _lifted(y, floors))
    return (
        fma(gap, gap, sums[0]),
        fma(y, y, sums[1]),
        sums[2] + (log_gap * log_gap if squared else abs(log_gap)),
        sums[3] + abs(gap),
    )


def _forward_kernel(
    sums: Floats,
    estimate: Floats,
    target: Floats,
    frames: tuple[int, int],
    layout: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
    floor_values: tuple[float, float, float],
    squared: bool,
    scratch: Floats,
) -> None:
    """Write the sums over the bins of each of ``frames`` to ``sums``, which is ``(moment, frame)``."""
    stage, x, y = scratch[0], scratch[1], scratch[2]
    zero, n_pairs = splat(0.0), len(fft.rotations)
    floors = splat(floor_values[0]), splat(floor_values[1]), splat(floor_values[2])
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        if is_idle(layout, lengths, first, count):
            continue
        load_frames(x, stage, estimate, first, count, layout, lengths, window, fft)
        transform(x, fft)
        load_frames(y, stage, target, first, count, layout, lengths, window, fft)
        transform(y, fft)

        totals = zero, zero, zero, zero
        for run in range(0, n_pairs, _RUN):
            part = zero, zero, zero, zero
            for k in range(run, min(run + _RUN, n_pairs)):
                (x_low, x_high), (y_low, y_high) = bin_pair(x, fft, k), bin_pair(y, fft, k)
                part = _add_bin(part, x_low, y_low, floors, squared)
                if 2 * k != len(fft.slots):  # the middle bin is its own partner
                    part = _add_bin(part, x_high, y_high, floors, squared)
            totals = totals[0] + part[0], totals[1] + part[1], totals[2] + part[2], totals[3] + part[3]

        for moment in range(N_MOMENTS):
            store(stage, 0, totals[moment])
            for lane in range(count):
                sums[moment, first + lane] = 0.0 if is_idle(layout, lengths, first + lane, 1) else stage[lane]


@inline
def _bin_gradient(own: Complex, other: Complex, weights: _Four, floors: _Floors, squared: bool) -> Complex:
    a, b, zero = _level(power(own), floors), _level(power(other), floors), splat(0.0)
    gap, high_a, high_b = a - b, _lifted(a, floors), _lifted(b, floors)
    log_slope = splat(2.0) * log(high_a / high_b) if squared else sign(high_a - high_b)
    of_log = if_less(a, floors[1], zero, weights[2] * log_slope / high_a)
    of_level = fma(weights[0], gap + gap, fma(weights[1], a + a, fma(weights[3], sign(gap), of_log)))
    return scaled(own, if_less(power(own), floors[0], zero, of_level / a))


def _backward_kernel(
    gradient: Floats,
    owned: tuple[int, int],
    row_weights: Floats,
    signal: Floats,
    other: Floats,
    frames: tuple[int, int],
    layout: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
    floor_values: tuple[float, float, float],
    squared: bool,
    scratch: Floats,
) -> None:
    """Add what ``frames`` contribute to the ``owned`` part of ``gradient``. The weights are ``(row, moment)``."""
    stage, x, y, adjoint = scratch[0], scratch[1], scratch[2], scratch[3]
    floors = splat(floor_values[0]), splat(floor_values[1]), splat(floor_values[2])
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        if is_idle(layout, lengths, first, count):
            continue
        load_frames(x, stage, signal, first, count, layout, lengths, window, fft)
        transform(x, fft)
        load_frames(y, stage, other, first, count, layout, lengths, window, fft)
        transform(y, fft)

        for lane in range(LANES):
            row = (first + min(lane, count - 1)) // layout.n_frames
            for moment in range(N_MOMENTS):
                stage[moment * LANES + lane] = row_weights[row, moment]
        weights = load(stage, 0), load(stage, LANES), load(stage, 2 * LANES), load(stage, 3 * LANES)

        for k in range(len(fft.rotations)):
            (x_low, x_high), (y_low, y_high) = bin_pair(x, fft, k), bin_pair(y, fft, k)
            low = _bin_gradient(x_low, y_low, weights, floors, squared)
            high = _bin_gradient(x_high, y_high, weights, floors, squared)
            put_bin_pair_gradient(adjoint, fft, k, low, high)
        transform(adjoint, fft)
        add_frames(adjoint, stage, gradient, first, count, layout, lengths, window, range(owned[0], owned[1]))


@cache
def _compiled() -> tuple[Callable[..., None], Callable[..., None]]:
    line, table, pair = numba.float32[::1], numba.float32[:, ::1], numba.types.UniTuple(numba.int64, 2)
    layout, fft = framing_types()
    common = (
        line,
        line,
        pair,
        layout,
        numba.int64[::1],
        line,
        fft,
        numba.types.UniTuple(numba.float32, 3),
        numba.boolean,
        table,
    )
    return compile_kernel(_forward_kernel, table, *common), compile_kernel(_backward_kernel, line, pair, table, *common)


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernels, which serve every size."""
    _compiled()


def _settings(resolution: Resolution, layout: Layout, lengths: Lengths) -> tuple[Any, ...]:
    floors = tuple(map(np.float32, (resolution.power_floor, resolution.log_floor, resolution.log_offset)))
    return layout, lengths, resolution.window.numpy(force=True), tables(resolution.n_fft), floors, resolution.squared


def _plan(
    signal: Tensor, resolutions: Sequence[Resolution], lengths: Tensor | None
) -> tuple[list[Layout], list[tuple[Any, ...]], NDArray[np.int64]]:
    """The layout and the kernel's settings for each resolution, and the number of bins ``(resolution, row, 1)``."""
    length, ends = signal.shape[1], row_ends(signal, lengths)
    layouts = [lay_out(length, each.n_fft, each.hop_length, len(each.window)) for each in resolutions]
    n_bins = [(each.n_fft // 2 + 1) * (1 + ends // each.hop_length) for each in resolutions]
    return (
        layouts,
        [_settings(*pair, ends) for pair in zip(resolutions, layouts, strict=True)],
        np.array(n_bins)[..., None],
    )


def stft_loss_forward(estimate: Tensor, target: Tensor, lengths: Tensor | None, *fields: list[Any]) -> Tensor:
    """``moments_reference`` of contiguous float32 signals."""
    resolutions = from_fields(fields)
    kernel, n_rows, signals = _compiled()[0], len(estimate), (flat(estimate), flat(target))
    layouts, settings, n_bins = _plan(estimate, resolutions, lengths)
    sums = [np.zeros((N_MOMENTS, n_rows * layout.n_frames), np.float32) for layout in layouts]

    def work(own: Span, scratch: Floats) -> None:
        for i, layout in enumerate(layouts):
            kernel(sums[i], *signals, anchored_on(layout, own), *settings[i], scratch)

    share_samples(work, estimate, 3, max(resolution.n_fft for resolution in resolutions))
    totals = np.array([of_frames.reshape(N_MOMENTS, n_rows, -1).sum(-1, dtype=np.float64).T for of_frames in sums])
    return torch.from_numpy((totals / n_bins).astype(np.float32, order="C"))


def stft_loss_backward(
    upstream: Tensor, signal: Tensor, other: Tensor, is_target: bool, lengths: Tensor | None, *fields: list[Any]
) -> Tensor:
    """The gradient of ``signal``, given that of the moments."""
    resolutions = from_fields(fields)
    kernel, signals = _compiled()[1], (flat(signal), flat(other))
    layouts, settings, n_bins = _plan(signal, resolutions, lengths)
    weights = upstream.numpy(force=True) / n_bins.astype(np.float32)
    if not is_target:
        weights[..., 1] = 0
    gradient = signal.new_empty(signal.shape)
    out = flat(gradient)

    def work(own: Span, scratch: Floats) -> None:
        out[own[0] : own[1]] = 0
        for i, layout in enumerate(layouts):
            kernel(out, own, weights[i], *signals, reaching(layout, own), *settings[i], scratch)

    share_samples(work, signal, 4, max(resolution.n_fft for resolution in resolutions))
    return gradient
