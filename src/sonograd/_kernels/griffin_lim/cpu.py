"""Griffin-Lim's projection and its gradient on the CPU. ``__init__`` has the formulas."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import torch
from torch import Tensor

from sonograd._core import safe
from sonograd._kernels.cpu.arithmetic import Complex, power, scaled
from sonograd._kernels.cpu.compile import compile_kernel, inline
from sonograd._kernels.cpu.fft import Tables, bin_pair, put_bin_pair_gradient, tables, transform
from sonograd._kernels.cpu.frames import Lengths, add_frames, framing_types, load_frames, load_values, store_values
from sonograd._kernels.cpu.sharing import Span, anchored_on, flat, reaching, row_ends, share_samples
from sonograd._kernels.cpu.simd import LANES, Floats, Lanes, fma, if_less, load, splat, sqrt, store
from sonograd._kernels.layout import Layout, lay_out

_FLOOR = safe.floor()


@inline
def _direction(z: Complex) -> tuple[Complex, Lanes]:
    """``z / abs(z)`` and ``1 / abs(z)``, both zero below the floor. The square of ``z`` itself could underflow."""
    size, one = abs(z[0]) + abs(z[1]), splat(1.0)
    shrink = if_less(size, splat(_FLOOR), splat(0.0), one / size)
    rough = scaled(z, shrink)
    rest = one / sqrt(if_less(size, splat(_FLOOR), one, power(rough)))
    return scaled(rough, rest), shrink * rest


@inline
def _weight(k: int, fft: Tables) -> Lanes:
    """That of bins ``k`` and ``M - k`` in the inverse transform."""
    return splat((1.0 if k else 0.5) / len(fft.slots))


def _forward_kernel(
    summed: Floats,
    owned: Span,
    frames: Span,
    signal: Floats,
    magnitude: Floats,
    layout: Layout,
    unreflected: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
    scratch: Floats,
) -> None:
    stage, x, sizes, inverse, top = scratch[0], scratch[1], scratch[2], scratch[3], len(fft.slots)
    summed[owned[0] : owned[1]] = 0.0
    for first in range(frames[0], frames[1], LANES):
        count = min(LANES, frames[1] - first)
        load_frames(x, stage, signal, first, count, layout, lengths, window, fft)
        transform(x, fft)
        load_values(sizes, magnitude, first, count, top + 1)
        for k in range(len(fft.rotations)):
            (low, high), weight = bin_pair(x, fft, k), _weight(k, fft)
            new_low = scaled(_direction(low)[0], weight * load(sizes, k * LANES))
            new_high = scaled(_direction(high)[0], weight * load(sizes, (top - k) * LANES))
            put_bin_pair_gradient(inverse, fft, k, new_low, new_high)
        transform(inverse, fft)
        add_frames(inverse, stage, summed, first, count, unreflected, lengths, window, range(owned[0], owned[1]))


@inline
def _bin_gradient(z: Complex, of_new: Complex, size: Lanes) -> tuple[Complex, Lanes]:
    """The gradients of the bin and of its magnitude."""
    unit, inverse = _direction(z)
    across = fma(unit[0], of_new[1], -(unit[1] * of_new[0]))
    return scaled((-unit[1], unit[0]), across * (size * inverse)), fma(unit[0], of_new[0], unit[1] * of_new[1])


def _backward_kernel(
    of_magnitude: Floats,
    read: Span,
    upstream: Floats,
    gradient: Floats,
    owned: Span,
    frames: Span,
    signal: Floats,
    magnitude: Floats,
    layout: Layout,
    unreflected: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
    scratch: Floats,
) -> None:
    """Of the ``frames`` that reach the ``owned`` samples, those in ``read`` are this thread's in ``of_magnitude``."""
    stage, x, sizes, adjoint, g, top = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], len(fft.slots)
    gradient[owned[0] : owned[1]] = 0.0
    for begin, end, is_own in ((frames[0], read[0], False), (read[0], read[1], True), (read[1], frames[1], False)):
        for first in range(begin, end, LANES):
            count = min(LANES, end - first)
            load_frames(x, stage, signal, first, count, layout, lengths, window, fft)
            transform(x, fft)
            load_frames(g, stage, upstream, first, count, unreflected, lengths, window, fft)
            transform(g, fft)
            load_values(sizes, magnitude, first, count, top + 1)
            for k in range(len(fft.rotations)):
                (low, high), (g_low, g_high), weight = bin_pair(x, fft, k), bin_pair(g, fft, k), _weight(k, fft)
                of_low, along_low = _bin_gradient(low, scaled(g_low, weight), load(sizes, k * LANES))
                of_high, along_high = _bin_gradient(high, scaled(g_high, weight), load(sizes, (top - k) * LANES))
                put_bin_pair_gradient(adjoint, fft, k, of_low, of_high)
                store(sizes, (top - k) * LANES, along_high)
                store(sizes, k * LANES, along_low)
            if is_own:
                store_values(of_magnitude, sizes, first, count, top + 1)
            transform(adjoint, fft)
            add_frames(adjoint, stage, gradient, first, count, layout, lengths, window, range(owned[0], owned[1]))


@cache
def _compiled() -> tuple[Callable[..., None], Callable[..., None]]:
    line, span = numba.float32[::1], numba.types.UniTuple(numba.int64, 2)
    layout, fft = framing_types()
    common = (line, span, span, line, line, layout, layout, numba.int64[::1], line, fft, numba.float32[:, ::1])
    return compile_kernel(_forward_kernel, *common), compile_kernel(_backward_kernel, line, span, line, *common)


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernels, which serve every size."""
    _compiled()


def _settings(signal: Tensor, magnitude: Tensor, window: Tensor, n_fft: int, hop_length: int) -> tuple[Any, ...]:
    layout = lay_out(signal.shape[1], n_fft, hop_length, len(window))
    ends = row_ends(signal, None)
    return flat(signal), flat(magnitude), layout, layout._replace(border=0), ends, flat(window), tables(n_fft)


def projection_forward(signal: Tensor, magnitude: Tensor, window: Tensor, n_fft: int, hop_length: int) -> Tensor:
    """The sum of the windowed frames, for contiguous float32 tensors."""
    kernel, settings = _compiled()[0], _settings(signal, magnitude, window, n_fft, hop_length)
    summed = signal.new_empty(signal.shape)
    out, layout = flat(summed), settings[2]
    share_samples(lambda own, scratch: kernel(out, own, reaching(layout, own), *settings, scratch), signal, 4, n_fft)
    return summed


def projection_backward(
    upstream: Tensor, signal: Tensor, magnitude: Tensor, window: Tensor, n_fft: int, hop_length: int
) -> tuple[Tensor, Tensor]:
    """The gradients of the signal and of the magnitude, given that of the sum."""
    kernel, settings = _compiled()[1], _settings(signal, magnitude, window, n_fft, hop_length)
    gradient, of_magnitude, layout = signal.new_empty(signal.shape), signal.new_empty(magnitude.shape), settings[2]
    of_sizes, of_sum, out = flat(of_magnitude), flat(upstream), flat(gradient)

    def work(own: Span, scratch: Floats) -> None:
        kernel(of_sizes, anchored_on(layout, own), of_sum, out, own, reaching(layout, own), *settings, scratch)

    share_samples(work, signal, 5, n_fft)
    return gradient, of_magnitude
