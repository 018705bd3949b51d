"""Levels, bands and their gradient on the CPU. A tile of frames stays in the cache from the window to the bands."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from sonograd._ops.bands import Level, fft_size
from sonograd._ops.bands.levels import Bank, bank_of, find_values, pull_back
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, flat, routine
from sonograd._runtime.cpu.fft import Tables, transform
from sonograd._runtime.cpu.frames import (
    Frames,
    add_frames,
    anchored_on,
    clear_idle,
    frames_of,
    is_idle,
    load_frames,
    place_of,
    reaching,
    share_samples,
)
from sonograd._runtime.cpu.grids import Grid, grid_of, load_grid, store_grid
from sonograd._runtime.cpu.simd import LANES, fma, load, splat, store
from sonograd._runtime.fused import Call


class Steps(NamedTuple):
    """A ``Cleaning`` and the window that follows it, which is empty if there is none.

    Frames that are cleaned are loaded, and their gradients added, under a flat window.
    """

    window: Floats
    remove_mean: bool
    emphasis: float


_View = tuple[Frames, Level, Bank, Steps]


@routine
def _clean(tile: Floats, steps: Steps, fft: Tables) -> None:
    """Work on a tile that ``load_frames`` has filled."""
    size, first, total = len(steps.window), load(tile, place_of(0, fft)), splat(0.0)
    for n in range(size):  # counted from the first sample, so that a large offset costs no digits
        total = total + (load(tile, place_of(n, fft)) - first)
    mean = splat(1.0 if steps.remove_mean else 0.0) * (first + total / splat(float(size)))
    before = first - mean
    for n in range(size):
        centred = load(tile, place_of(n, fft)) - mean
        store(tile, place_of(n, fft), splat(steps.window[n]) * fma(splat(-steps.emphasis), before, centred))
        before = centred


@routine
def _clean_adjoint(tile: Floats, steps: Steps) -> None:
    """Work on a tile that is on its way to ``add_frames``."""
    size = len(steps.window)
    of_successors = total = splat(0.0)
    for n in range(size - 1, -1, -1):
        of_emphasised = splat(steps.window[n]) * load(tile, n * LANES)
        if n == 0:  # the first sample is its own predecessor
            of_successors = of_successors + of_emphasised
        of_centred = fma(splat(-steps.emphasis), of_successors, of_emphasised)
        store(tile, n * LANES, of_centred)
        of_successors, total = of_emphasised, total + of_centred
    mean = splat(1.0 if steps.remove_mean else 0.0) * total / splat(float(size))
    for n in range(size):
        store(tile, n * LANES, load(tile, n * LANES) - mean)


@routine
def _analyse(x: Floats, stage: Floats, signal: Floats, first: int, count: int, frames: Frames, steps: Steps) -> None:
    load_frames(x, stage, signal, first, count, frames)
    if len(steps.window):
        _clean(x, steps, frames.fft)
    transform(x, frames.fft)


@Kernel
def _forward_kernel(own: Span, scratch: FloatRows, bands: Grid, signal: Floats, view: _View) -> None:
    frames, level, bank, steps = view
    stage, x, values = scratch[0], scratch[1], scratch[2]
    begin, end = anchored_on(own, frames)
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        if is_idle(first, count, frames):
            values[: bands.n_bins * LANES] = 0.0
        else:
            _analyse(x, stage, signal, first, count, frames, steps)
            find_values(values, stage, x, frames.fft, level, bank)
            clear_idle(values, bands.n_bins, first, count, frames)
        store_grid(bands, values, first, count)


@Kernel
def _backward_kernel(
    own: Span, scratch: FloatRows, gradient: Floats, upstream: Grid, signal: Floats, view: _View
) -> None:
    frames, level, bank, steps = view
    stage, x, of_values, adjoint = scratch[0], scratch[1], scratch[2], scratch[3]
    begin, end = reaching(own, frames)
    gradient[own[0] : own[1]] = 0.0
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        if is_idle(first, count, frames):
            continue
        _analyse(x, stage, signal, first, count, frames, steps)
        load_grid(of_values, upstream, first, count)
        pull_back(adjoint, of_values, stage, x, frames.fft, level, bank)
        transform(adjoint, frames.fft)
        if len(steps.window):
            _clean_adjoint(adjoint, steps)
        add_frames(adjoint, stage, gradient, own, first, count, frames)


def _run(kernel: Kernel, call: Call, width: int, *results: Any) -> None:
    frames = frames_of(call.signal, call.window, call.lengths, call.framing, fft_size(call))
    steps = Steps(frames.window if call.cleaning.n_fft else frames.window[:0], *call.cleaning[1:])
    if call.cleaning.n_fft:
        frames = frames._replace(window=np.ones_like(frames.window))
    arguments = *results, flat(call.signal), (frames, call.level, bank_of(call.bank), steps)
    share_samples(
        lambda own, scratch: kernel(own, scratch, *arguments), call.signal.numel(), 4, max(fft_size(call), width)
    )


def forward(call: Call, bands: Tensor) -> None:
    """Fill in the bands."""
    _run(_forward_kernel, call, bands.shape[-1], grid_of(bands))


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    _run(_backward_kernel, call, upstream.shape[-1], flat(gradient), grid_of(upstream))
