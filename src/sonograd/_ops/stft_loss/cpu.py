"""The spectral loss and its gradient on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sonograd._ops.bands import Level
from sonograd._ops.bands.levels import Bank, bank_of, count_values, find_values, pull_back
from sonograd._ops.stft_loss import N_MOMENTS, Distances, Resolution, least_target_power, upstream_of_rows
from sonograd._runtime.cpu.arithmetic import log_ratio, sign
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, flat, inline, routine
from sonograd._runtime.cpu.fft import transform
from sonograd._runtime.cpu.frames import (
    Frames,
    add_frames,
    anchored_on,
    clear_idle,
    frames_of,
    is_idle,
    load_frames,
    reaching,
    share_samples,
)
from sonograd._runtime.cpu.simd import LANES, Lanes, fma, if_less, load, splat, store
from sonograd._runtime.fused import Call

#: Levels that are summed before they join a frame's total. One long float32 sum would drift by 1e-5.
_RUN = 32

_View = tuple[Frames, Level, Bank, Distances]


@inline
def _lifted(level: Lanes, distances: Distances) -> Lanes:
    floor = splat(distances.log_floor)
    return if_less(level, floor, floor, level) + splat(distances.log_offset)


@routine
def _find_both(scratch: FloatRows, signal: Floats, other: Floats, first: int, count: int, view: _View) -> None:
    """Leave the transform of ``signal`` in ``scratch[1]``, its levels in the next tile, and then those of ``other``."""
    stage, tile, (frames, level, bank, _) = scratch[0], scratch[1], view
    for samples, values in ((other, scratch[3]), (signal, scratch[2])):
        load_frames(tile, stage, samples, first, count, frames)
        transform(tile, frames.fft)
        find_values(values, stage, tile, frames.fft, level, bank)


@Kernel
def _forward_kernel(
    own: Span, scratch: FloatRows, sums: FloatRows, estimate: Floats, target: Floats, view: _View
) -> None:
    """Write the sums over each frame's levels to ``sums``, which is ``(moment, frame)``."""
    totals, xs, ys, (frames, _, bank, distances) = scratch[0], scratch[2], scratch[3], view
    n_values, (begin, end) = count_values(bank, frames.fft), anchored_on(own, frames)
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        totals[: N_MOMENTS * LANES] = 0.0
        if not is_idle(first, count, frames):
            _find_both(scratch, estimate, target, first, count, view)
            totals[: N_MOMENTS * LANES] = 0.0
            for run in range(0, n_values, _RUN):
                error_power = target_power = logs = error_size = splat(0.0)
                for k in range(run, min(run + _RUN, n_values)):
                    x, y = load(xs, k * LANES), load(ys, k * LANES)
                    gap, log_gap = x - y, log_ratio(_lifted(x, distances), _lifted(y, distances))
                    error_power, target_power = fma(gap, gap, error_power), fma(y, y, target_power)
                    logs = logs + (log_gap * log_gap if distances.log_squared else abs(log_gap))
                    error_size = error_size + abs(gap)
                for moment, part in enumerate((error_power, target_power, logs, error_size)):
                    store(totals, moment * LANES, load(totals, moment * LANES) + part)
            clear_idle(totals, N_MOMENTS, first, count, frames)
        for moment in range(N_MOMENTS):
            for lane in range(count):
                sums[moment, np.uint64(first + lane)] = totals[moment * LANES + lane]


@Kernel
def _backward_kernel(
    own: Span, scratch: FloatRows, gradient: Floats, row_weights: FloatRows, signal: Floats, other: Floats, view: _View
) -> None:
    """Add to ``gradient``. The weights are the gradient of each row's sums, ``(row, moment)``."""
    stage, tile, values, others, (frames, level, bank, distances) = scratch[0], scratch[1], scratch[2], scratch[3], view
    (begin, end), n_frames, zero = reaching(own, frames), frames.layout.n_frames, splat(0.0)
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        if is_idle(first, count, frames):
            continue
        _find_both(scratch, signal, other, first, count, view)

        row, index = divmod(first, n_frames)
        for lane in range(count):
            for moment in range(N_MOMENTS):
                stage[moment * LANES + lane] = row_weights[np.uint64(row), moment]
            row, index = (row, index + 1) if index + 1 < n_frames else (row + 1, 0)
        weights = load(stage, 0), load(stage, LANES), load(stage, 2 * LANES), load(stage, 3 * LANES)

        for k in range(count_values(bank, frames.fft)):
            a, b = load(values, k * LANES), load(others, k * LANES)
            gap, high_a, high_b = a - b, _lifted(a, distances), _lifted(b, distances)
            log_slope = splat(2.0) * log_ratio(high_a, high_b) if distances.log_squared else sign(high_a - high_b)
            of_log = if_less(a, splat(distances.log_floor), zero, weights[2] * log_slope / high_a)
            of_a = fma(weights[0], gap + gap, fma(weights[1], a + a, fma(weights[3], sign(gap), of_log)))
            store(values, k * LANES, of_a)
        pull_back(others, values, stage, tile, frames.fft, level, bank)
        transform(others, frames.fft)
        add_frames(others, stage, gradient, own, first, count, frames)


def _views(signal: Tensor, lengths: Tensor | None, resolutions: list[Resolution]) -> tuple[list[_View], NDArray[Any]]:
    """Each resolution as the kernels take it, and the number of levels ``(resolution, row, 1)``."""
    views = [
        (frames_of(signal, window, lengths, framing, framing.size), level, bank_of(bank), distances)
        for window, bank, framing, level, distances, _ in resolutions
    ]
    n_levels = [frames.counts * (bank.weights.shape[1] or len(frames.fft.slots) + 1) for frames, _, bank, _ in views]
    return views, np.array(n_levels)[..., None]


def _share(kernel: Kernel, signal: Tensor, resolutions: list[Resolution], calls: list[tuple[Any, ...]]) -> None:
    def work(own: Span, scratch: FloatRows) -> None:
        for arguments in calls:
            kernel(own, scratch, *arguments)

    share_samples(work, signal.numel(), 4, max(resolution.framing.size for resolution in resolutions))


@np.errstate(all="ignore")
def forward(call: Call, result: Tensor, slopes: Tensor | None) -> None:
    """Fill in the terms or their total, and the slopes of spectral convergence."""
    estimate, target, lengths, resolutions, pooling = call
    (views, n_levels), n_rows, signals = (
        _views(estimate, lengths, resolutions),
        len(estimate),
        (flat(estimate), flat(target)),
    )
    sums = [np.empty((N_MOMENTS, n_rows * view[0].layout.n_frames), np.float32) for view in views]
    _share(
        _forward_kernel, estimate, resolutions, [(out, *signals, view) for out, view in zip(sums, views, strict=True)]
    )
    moments = np.array([each.reshape(N_MOMENTS, n_rows, -1).sum(-1, dtype=np.float64).T for each in sums]) / n_levels

    terms, gains = np.zeros((len(views), n_rows, 3)), np.zeros((len(views), n_rows, 2))
    if pooling.w_sc:
        powers = moments[..., :2].reshape(len(views), -1, pooling.group, 2).mean(2).repeat(pooling.group, 1)
        error, target_power, least = powers[..., 0], powers[..., 1], least_target_power(pooling.sc_floor)
        is_zero = error < np.finfo(np.float32).tiny
        terms[..., 0] = sc = pooling.w_sc * np.sqrt(np.where(is_zero, 0, error) / np.maximum(target_power, least))
        gains[..., 0] = np.where(is_zero, 0, sc / (2 * error))
        gains[..., 1] = np.where(target_power < least, 0, sc / (-2 * target_power))
    for own_terms, own_moments, (*_, distances) in zip(terms, moments, views, strict=True):
        if distances.w_log:
            own_terms[:, 1] = distances.w_log * own_moments[:, 2]
        if distances.w_lin:
            own_terms[:, 2] = distances.w_lin * own_moments[:, 0 if distances.lin_squared else 3]
    result.numpy()[...] = terms.sum() / n_rows if pooling.is_total else terms
    if slopes is not None:
        slopes.numpy()[...] = gains


@np.errstate(all="ignore")
def backward(
    call: Call, upstream: Tensor, slopes: Tensor, of_estimate: Tensor | None, of_target: Tensor | None
) -> None:
    """Fill in the gradients of the signals."""
    estimate, target, lengths, resolutions, pooling = call
    (views, n_levels), x, y = _views(estimate, lengths, resolutions), flat(estimate), flat(target)
    of_terms = upstream_of_rows(upstream, pooling).numpy(force=True) / (len(estimate) if pooling.is_total else 1)
    of_terms = np.broadcast_to(of_terms, (*slopes.shape[:2], 3))
    weights = np.zeros((*slopes.shape[:2], N_MOMENTS))
    weights[..., :2] = of_terms[..., :1] * slopes.numpy(force=True)
    for own_weights, own_terms, (*_, distances) in zip(weights, of_terms, views, strict=True):
        own_weights[:, 2] = distances.w_log * own_terms[:, 1]
        own_weights[:, 0 if distances.lin_squared else 3] += distances.w_lin * own_terms[:, 2]
    weights = (weights / n_levels).astype(np.float32)

    for gradient, signals in ((of_target, (y, x)), (of_estimate, (x, y))):
        if gradient is not None:
            out = flat(gradient)
            out[:] = 0
            _share(
                _backward_kernel,
                estimate,
                resolutions,
                [(out, w, *signals, v) for w, v in zip(weights, views, strict=True)],
            )
        weights[..., 1] = 0  # only the target has a share in its own power
