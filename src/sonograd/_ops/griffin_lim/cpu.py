"""Griffin-Lim's projection and its gradient on the CPU. ``__init__`` has the formulas."""

from functools import partial
from typing import Any

from torch import Tensor

from sonograd._core import safe
from sonograd._ops.griffin_lim import run_backward, run_forward
from sonograd._runtime.cpu.arithmetic import Complex, polar, scaled
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, flat, inline
from sonograd._runtime.cpu.fft import bin_pair, inverse_weight, put_bin_pair_gradient, transform
from sonograd._runtime.cpu.frames import (
    Frames,
    add_frames,
    anchored_on,
    frames_of,
    load_frames,
    reaching,
    share_samples,
)
from sonograd._runtime.cpu.grids import Grid, grid_of, load_grid, store_grid
from sonograd._runtime.cpu.simd import LANES, Lanes, fma, load, store
from sonograd._runtime.fused import Call, room_like

_FLOOR = safe.floor()

#: The magnitude, the frames, and the same without reflection at the ends.
_View = tuple[Grid, Frames, Frames]


@Kernel
def _forward_kernel(own: Span, scratch: FloatRows, summed: Floats, signal: Floats, view: _View) -> None:
    magnitude, frames, unreflected = view
    stage, x, sizes, inverse, fft = scratch[0], scratch[1], scratch[2], scratch[3], frames.fft
    top, (begin, end) = len(fft.slots), reaching(own, frames)
    summed[own[0] : own[1]] = 0.0
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        load_frames(x, stage, signal, first, count, frames)
        transform(x, fft)
        load_grid(sizes, magnitude, first, count)
        for k in range(len(fft.rotations)):
            (low, high), weight = bin_pair(x, fft, k), inverse_weight(k, fft)
            new_low = scaled(polar(low, _FLOOR)[0], weight * load(sizes, k * LANES))
            new_high = scaled(polar(high, _FLOOR)[0], weight * load(sizes, (top - k) * LANES))
            put_bin_pair_gradient(inverse, fft, k, new_low, new_high)
        transform(inverse, fft)
        add_frames(inverse, stage, summed, own, first, count, unreflected)


@inline
def _bin_gradient(z: Complex, of_new: Complex, size: Lanes) -> tuple[Complex, Lanes]:
    """The gradients of the bin and of its magnitude."""
    unit, _, inverse = polar(z, _FLOOR)
    across = fma(unit[0], of_new[1], -(unit[1] * of_new[0]))
    return scaled((-unit[1], unit[0]), across * (size * inverse)), fma(unit[0], of_new[0], unit[1] * of_new[1])


@Kernel
def _backward_kernel(
    own: Span, scratch: FloatRows, gradient: Floats, of_magnitude: Grid, upstream: Floats, signal: Floats, view: _View
) -> None:
    """Of the frames that reach its samples, only those that are anchored on them are this thread's in the grid."""
    magnitude, frames, unreflected = view
    stage, x, sizes, adjoint, g, fft = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], frames.fft
    top, outer, inner = len(fft.slots), reaching(own, frames), anchored_on(own, frames)
    gradient[own[0] : own[1]] = 0.0
    for begin, end, is_own in ((outer[0], inner[0], False), (inner[0], inner[1], True), (inner[1], outer[1], False)):
        for first in range(begin, end, LANES):
            count = min(LANES, end - first)
            load_frames(x, stage, signal, first, count, frames)
            transform(x, fft)
            load_frames(g, stage, upstream, first, count, unreflected)
            transform(g, fft)
            load_grid(sizes, magnitude, first, count)
            for k in range(len(fft.rotations)):
                (low, high), (g_low, g_high), weight = bin_pair(x, fft, k), bin_pair(g, fft, k), inverse_weight(k, fft)
                of_low, along_low = _bin_gradient(low, scaled(g_low, weight), load(sizes, k * LANES))
                of_high, along_high = _bin_gradient(high, scaled(g_high, weight), load(sizes, (top - k) * LANES))
                put_bin_pair_gradient(adjoint, fft, k, of_low, of_high)
                store(sizes, (top - k) * LANES, along_high)
                store(sizes, k * LANES, along_low)
            if is_own:
                store_grid(of_magnitude, sizes, first, count)
            transform(adjoint, fft)
            add_frames(adjoint, stage, gradient, own, first, count, frames)


def _run(kernel: Kernel, call: Call, signal: Tensor, *others: Any) -> Tensor:
    frames, result = frames_of(signal, call.window, None, call.framing, call.framing.size), room_like(signal)
    view = grid_of(call.magnitude), frames, frames._replace(layout=frames.layout._replace(border=0))
    arguments = flat(result), *others, flat(signal), view
    share_samples(lambda own, scratch: kernel(own, scratch, *arguments), signal.numel(), 5, call.framing.size)
    return result


def _project(call: Call, signal: Tensor) -> Tensor:
    return _run(_forward_kernel, call, signal).mul_(call.gain)


def _project_back(call: Call, upstream: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
    of_magnitude = room_like(call.magnitude)
    return _run(_backward_kernel, call, signal, grid_of(of_magnitude), flat(upstream * call.gain)), of_magnitude


forward, backward = partial(run_forward, _project), partial(run_backward, _project_back)
