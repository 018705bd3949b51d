"""Taking its mean from each frame of a tile and pre-emphasising it, and the adjoint of that.

The window comes after these steps. So the frames are loaded, and their gradients added, under a flat one.
"""

from typing import NamedTuple

from sonograd._kernels.cpu.compile import routine
from sonograd._kernels.cpu.fft import Tables
from sonograd._kernels.cpu.frames import place_of
from sonograd._kernels.cpu.simd import LANES, Floats, fma, load, splat, store


class Steps(NamedTuple):
    """What is done to a frame; nothing, if the window is empty."""

    window: Floats
    #: 1 or 0.
    mean_weight: float
    emphasis: float


@routine
def clean(tile: Floats, steps: Steps, fft: Tables) -> None:
    """Work on a tile that ``load_frames`` has filled."""
    size, first, total = len(steps.window), load(tile, place_of(0, fft)), splat(0.0)
    for n in range(size):  # counted from the first sample, so that a large offset costs no digits
        total = total + (load(tile, place_of(n, fft)) - first)
    mean = splat(steps.mean_weight) * (first + total / splat(float(size)))
    before = first - mean
    for n in range(size):
        centred = load(tile, place_of(n, fft)) - mean
        store(tile, place_of(n, fft), splat(steps.window[n]) * fma(splat(-steps.emphasis), before, centred))
        before = centred


@routine
def clean_adjoint(tile: Floats, steps: Steps) -> None:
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
    mean = splat(steps.mean_weight) * total / splat(float(size))
    for n in range(size):
        store(tile, n * LANES, load(tile, n * LANES) - mean)
