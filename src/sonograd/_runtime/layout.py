"""Where frames lie in memory: in the rows of a signal, for kernels that pad by index arithmetic, and in a spectrogram.

Kernels read only the samples under the window, and put them at the front of the frame. That shift turns the phase of
each bin and leaves its magnitude alone, so a kernel that needs phases is given a window as long as the frame.
"""

from typing import NamedTuple

from torch import Tensor

from sonograd._core.framing import Framing, count_frames, least_length, window_offset
from sonograd._runtime.fft_plan import SIZES


class Layout(NamedTuple):
    """Frame ``f`` is *anchored* at sample ``f * hop_length``, and its window begins ``start`` samples from there."""

    length: int
    n_frames: int
    hop_length: int
    start: int
    #: No sample that a frame reads, directly or by reflection, is further than this from its anchor.
    reach: int
    #: A row has the frames whose anchors lie at least this far before its end. An empty row has none.
    least: int
    #: A row is reflected for this many samples beyond each end. Further out are zeros.
    border: int


def can_lay_out(signal: Tensor, window: Tensor, framing: Framing, n_fft: int) -> bool:
    """Whether the kernels support these frames of ``(..., time)``. They check no bounds, so this does."""
    fits = 0 < window.numel() <= framing.size <= n_fft and framing.hop > 0 and signal.shape[-1] >= least_length(framing)
    # One border serves both ends, since no frame begins before the opening one. No anchor may lie past the row.
    is_bordered = 0 <= framing.left <= framing.right and least_length(framing) >= 0
    return fits and is_bordered and n_fft in SIZES and framing.mode in ("reflect", "constant")


def count_work(signal: Tensor, framing: Framing, n_fft: int) -> int:
    """The samples in all the frames of ``(..., time)``."""
    length = signal.shape[-1]
    return signal.numel() // max(length, 1) * count_frames(length, framing) * n_fft


def lay_out(length: int, framing: Framing, win_length: int) -> Layout:
    """The layout of a row of ``length`` samples."""
    start = window_offset(framing.size, win_length) - framing.left
    # Reflection brings no two positions further apart, and it moves an anchor, which is at most `length`, by at most 2.
    reach = 2 + max(-start, start + win_length - 1)
    border = framing.right if framing.mode == "reflect" else 0
    return Layout(length, count_frames(length, framing), framing.hop, start, reach, least_length(framing), border)


def is_by_bin(values: Tensor) -> bool:
    """Whether ``(..., frame, bin)`` lies in memory one bin after another, as a network's spectrogram does."""
    return not values.is_contiguous() and values.mT.is_contiguous()
