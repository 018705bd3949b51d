"""Bands and their gradient on the CPU. A tile of frames stays in the cache from the window to the bands."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._kernels.cpu.arithmetic import Complex, power, scaled
from sonograd._kernels.cpu.cleaning import Steps, clean, clean_adjoint
from sonograd._kernels.cpu.compile import compile_kernel, inline
from sonograd._kernels.cpu.fft import Tables, bin_pair, put_bin_pair_gradient, tables, transform
from sonograd._kernels.cpu.frames import (
    Lengths,
    add_frames,
    framing_types,
    is_idle,
    load_frames,
    load_values,
    store_values,
)
from sonograd._kernels.cpu.sharing import Span, anchored_on, flat, reaching, row_ends, share_samples
from sonograd._kernels.cpu.simd import LANES, Floats, Lanes, fma, if_less, load, splat, sqrt, store
from sonograd._kernels.layout import Layout

#: Whether a level is a power, and the floor and the offset of that power.
_Rule = tuple[bool, float, float]

_Ranges = NDArray[np.int64]

_SMALLEST_NORMAL = 2.0**-126


def _ranges_kernel(ranges: _Ranges, bank: Floats) -> None:
    """``ranges[0]`` gets the first bin of each band that has weight, and ``ranges[1]`` the one after its last."""
    begins, ends = ranges[0], ranges[1]
    begins[:], ends[:] = len(bank), 0
    for k in range(len(bank)):
        weights = bank[k]
        for band in range(len(weights)):
            begins[band] = min(begins[band], k if weights[band] != 0 else len(bank))
            ends[band] = k + 1 if weights[band] != 0 else ends[band]


@inline
def _level(z: Complex, rule: _Rule) -> Lanes:
    floor = splat(rule[1])
    guarded = if_less(power(z), floor, floor, power(z)) + splat(rule[2])
    return guarded if rule[0] else sqrt(guarded)


@inline
def _bin_gradient(z: Complex, of_level: Lanes, rule: _Rule) -> Complex:
    zero = splat(0.0)
    if rule[0]:
        return scaled(z, if_less(power(z), splat(rule[1]), zero, of_level + of_level))
    # The direction comes first: a tiny level may have a huge gradient.
    inverse = if_less(power(z) + splat(rule[2]), splat(_SMALLEST_NORMAL), zero, splat(1.0) / _level(z, rule))
    return scaled(scaled(z, inverse), if_less(power(z), splat(rule[1]), zero, of_level))


def _forward_kernel(
    bands: Floats,
    frames: Span,
    signal: Floats,
    layout: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
    bank: Floats,
    ranges: _Ranges,
    rule: _Rule,
    steps: Steps,
    scratch: Floats,
) -> None:
    stage, x, levels = scratch[0], scratch[1], scratch[2]
    top, n_bands = len(fft.slots), bank.shape[1]
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        if is_idle(layout, lengths, first, count):
            bands[first * n_bands : (first + count) * n_bands] = 0.0
            continue
        load_frames(x, stage, signal, first, count, layout, lengths, window, fft)
        if len(steps.window):
            clean(x, steps, fft)
        transform(x, fft)
        for k in range(len(fft.rotations)):
            low, high = bin_pair(x, fft, k)
            store(levels, (top - k) * LANES, _level(high, rule))
            store(levels, k * LANES, _level(low, rule))

        for band in range(n_bands):
            total = splat(0.0)
            for k in range(ranges[0, band], ranges[1, band]):
                total = fma(splat(bank[np.uint64(k), band]), load(levels, k * LANES), total)
            store(stage, band * LANES, total)
        store_values(bands, stage, first, count, n_bands)
        for frame in range(first, first + count):
            if is_idle(layout, lengths, frame, 1):
                bands[frame * n_bands : (frame + 1) * n_bands] = 0.0


def _backward_kernel(
    gradient: Floats,
    owned: Span,
    upstream: Floats,
    frames: Span,
    signal: Floats,
    layout: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
    bank: Floats,
    ranges: _Ranges,
    rule: _Rule,
    steps: Steps,
    scratch: Floats,
) -> None:
    stage, x, of_levels, adjoint = scratch[0], scratch[1], scratch[2], scratch[3]
    top, n_bands = len(fft.slots), bank.shape[1]
    gradient[owned[0] : owned[1]] = 0.0
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        if is_idle(layout, lengths, first, count):
            continue
        load_values(stage, upstream, first, count, n_bands)
        for k in range(top + 1):
            store(of_levels, k * LANES, splat(0.0))
        for band in range(n_bands):
            of_band = load(stage, band * LANES)
            for k in range(ranges[0, band], ranges[1, band]):
                store(of_levels, k * LANES, fma(splat(bank[np.uint64(k), band]), of_band, load(of_levels, k * LANES)))

        load_frames(x, stage, signal, first, count, layout, lengths, window, fft)
        if len(steps.window):
            clean(x, steps, fft)
        transform(x, fft)
        for k in range(len(fft.rotations)):
            low, high = bin_pair(x, fft, k)
            of_low = _bin_gradient(low, load(of_levels, k * LANES), rule)
            put_bin_pair_gradient(
                adjoint, fft, k, of_low, _bin_gradient(high, load(of_levels, (top - k) * LANES), rule)
            )
        transform(adjoint, fft)
        if len(steps.window):
            clean_adjoint(adjoint, steps)
        add_frames(adjoint, stage, gradient, first, count, layout, lengths, window, range(owned[0], owned[1]))


@cache
def _compiled() -> tuple[Callable[..., None], ...]:
    line, table, ranges = numba.float32[::1], numba.float32[:, ::1], numba.int64[:, ::1]
    span, rule = numba.types.UniTuple(numba.int64, 2), numba.typeof((True, 0.0, 0.0))
    (layout, fft), steps = framing_types(), numba.typeof(Steps(np.empty(0, np.float32), 0.0, 0.0))
    common = (span, line, layout, numba.int64[::1], line, fft, table, ranges, rule, steps, table)
    return (
        compile_kernel(_ranges_kernel, ranges, table),
        compile_kernel(_forward_kernel, line, *common),
        compile_kernel(_backward_kernel, line, span, line, *common),
    )


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernels, which serve every size."""
    _compiled()


def _settings(
    signal: Tensor,
    window: Tensor,
    bank: Tensor,
    lengths: Tensor | None,
    layout: list[int],
    n_fft: int,
    cleans: bool,
    *rest: Any,
) -> tuple[Any, ...]:
    weights, ranges = bank.numpy(force=True), np.empty((2, bank.shape[1]), np.int64)
    _compiled()[0](ranges, weights)
    first, last = (np.ones(len(window), np.float32), flat(window)) if cleans else (flat(window), flat(window)[:0])
    framing = flat(signal), Layout(*layout), row_ends(signal, lengths), first, tables(n_fft)
    return *framing, weights, ranges, rest[:3], Steps(last, *rest[3:])


def _tile_size(bank: Tensor) -> int:
    return max(2 * bank.shape[0], bank.shape[1])


def bands_forward(signal: Tensor, window: Tensor, bank: Tensor, *others: Any) -> Tensor:
    """``bands_reference`` of contiguous float32 tensors."""
    kernel, settings = _compiled()[1], _settings(signal, window, bank, *others)
    layout = settings[1]
    bands = signal.new_empty(len(signal), layout.n_frames, bank.shape[1])
    out = flat(bands)
    share_samples(
        lambda own, scratch: kernel(out, anchored_on(layout, own), *settings, scratch), signal, 3, _tile_size(bank)
    )
    return bands


def bands_backward(upstream: Tensor, signal: Tensor, window: Tensor, bank: Tensor, *others: Any) -> Tensor:
    """The gradient of the signal, given that of the bands."""
    kernel, settings = _compiled()[2], _settings(signal, window, bank, *others)
    gradient = signal.new_empty(signal.shape)
    out, of_bands, layout = flat(gradient), flat(upstream), settings[1]

    def work(own: Span, scratch: Floats) -> None:
        kernel(out, own, of_bands, reaching(layout, own), *settings, scratch)

    share_samples(work, signal, 4, _tile_size(bank))
    return gradient
