"""Where the frames of an STFT lie in a row, for kernels that pad by index arithmetic.

Kernels read only the samples under the window, and put them at the front of the frame. That shift turns the phase of
each bin and leaves its magnitude alone.
"""

from typing import NamedTuple

from sonograd._core.stft import Edges, least_length, window_offset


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


def lay_out(length: int, n_fft: int, hop_length: int, win_length: int, edges: Edges | None = None) -> Layout:
    """The layout of a row of ``length`` samples. It is reflected, or padded with zeros."""
    edges = Edges(n_fft // 2) if edges is None else edges
    start, least = window_offset(n_fft, win_length) - edges.width, least_length(n_fft, hop_length, edges)
    # Reflection brings no two positions further apart, and it moves an anchor, which is at most `length`, by at most 2.
    reach = 2 + max(-start, start + win_length - 1)
    border = edges.width if edges.mode == "reflect" else 0
    return Layout(length, (length - least) // hop_length + 1, hop_length, start, reach, least, border)
