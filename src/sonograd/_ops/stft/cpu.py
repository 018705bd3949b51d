"""The STFT and its adjoint on the CPU. With the weights of the inverse, the same two kernels serve that too."""

from torch import Tensor

from sonograd._core.framing import full_window
from sonograd._runtime.cpu.arithmetic import scaled
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, flat
from sonograd._runtime.cpu.fft import bin_pair, get, inverse_weight, put, put_bin_pair_gradient, transform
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
from sonograd._runtime.cpu.grids import Grid, grid_of, load_grid, store_grid
from sonograd._runtime.cpu.simd import LANES, splat
from sonograd._runtime.fused import Call


@Kernel
def analysis_kernel(
    own: Span, scratch: FloatRows, spectra: Grid, signal: Floats, frames: Frames, inverts: bool
) -> None:
    """From the signal to its spectra."""
    stage, x, bins, fft, top = scratch[0], scratch[1], scratch[2], frames.fft, len(frames.fft.slots)
    begin, end = anchored_on(own, frames)
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        if is_idle(first, count, frames):
            bins[:] = 0.0
        else:
            load_frames(x, stage, signal, first, count, frames)
            transform(x, fft)
            for k in range(len(fft.rotations)):
                (low, high), weight = bin_pair(x, fft, k), inverse_weight(k, fft) if inverts else splat(1.0)
                put(bins, top - k, scaled(high, weight))
                put(bins, k, scaled(low, weight))
            clear_idle(bins, 2 * (top + 1), first, count, frames)
        store_grid(spectra, bins, first, count)


@Kernel
def synthesis_kernel(
    own: Span, scratch: FloatRows, spectra: Grid, signal: Floats, frames: Frames, inverts: bool
) -> None:
    """The adjoint: from spectra to the sum of their windowed frames."""
    stage, x, bins, fft, top = scratch[0], scratch[1], scratch[2], frames.fft, len(frames.fft.slots)
    zero, (begin, end) = splat(0.0), reaching(own, frames)
    signal[own[0] : own[1]] = 0.0
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        if is_idle(first, count, frames):
            continue
        load_grid(bins, spectra, first, count)
        for k in range(len(fft.rotations)):
            low, high, weight = get(bins, k), get(bins, top - k), inverse_weight(k, fft) if inverts else splat(1.0)
            if k == 0:  # these two bins are real
                low, high = (low[0], zero), (high[0], zero)
            put_bin_pair_gradient(x, fft, k, scaled(low, weight), scaled(high, weight))
        transform(x, fft)
        add_frames(x, stage, signal, own, first, count, frames)


def run(kernel: Kernel, spectra: Tensor, signal: Tensor, frames: Frames, inverts: bool) -> None:
    """Share one of the two kernels out among the threads."""
    arguments = grid_of(spectra), flat(signal), frames, inverts
    share_samples(lambda own, scratch: kernel(own, scratch, *arguments), signal.numel(), 3, len(frames.window))


def _frames(call: Call) -> Frames:
    n_fft = call.framing.size
    return frames_of(call.signal, full_window(call.window, n_fft), call.lengths, call.framing, n_fft)


def forward(call: Call, spectra: Tensor) -> None:
    """Fill in the spectra."""
    run(analysis_kernel, spectra, call.signal, _frames(call), False)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    run(synthesis_kernel, upstream, gradient, _frames(call), False)
