"""Where the frames of a centred STFT lie in a row, for kernels that pad by index arithmetic.

Kernels read only the samples under the window, and put them at the front of the frame. That shift turns the phase of
each bin and leaves its magnitude alone.
"""

from typing import NamedTuple

from sonograd._core.stft import count_frames, window_offset


class Layout(NamedTuple):
    """Frame ``f`` is centred on sample ``f * hop_length``, and its window begins ``start`` samples from there."""

    length: int
    n_frames: int
    hop_length: int
    start: int
    #: No sample that a frame reads, directly or by reflection, is further than this from its centre.
    reach: int


def lay_out(length: int, n_fft: int, hop_length: int, win_length: int) -> Layout:
    """The layout of a row of ``length`` samples, for an even ``n_fft``."""
    start = window_offset(n_fft, win_length) - n_fft // 2
    # Reflection brings no two positions further apart, and it moves a centre, which is at most `length`, by at most 2.
    return Layout(length, count_frames(length, n_fft, hop_length), hop_length, start, reach=2 - start)
