"""How a kernel sees a batch: as rows, each cut into parts. A block takes one part."""

import math

from torch import Tensor

from sonograd._core import padded
from sonograd._runtime.cuda.source import block_shape
from sonograd._runtime.layout import Layout, is_by_bin

#: Enough blocks to fill a large GPU a few times over. Work is cut finer only until there are this many.
_ENOUGH_BLOCKS = 2048

#: To read, a block takes at most this many turns at a row's frames, which keeps any float32 sums short.
_MOST_TURNS = 8

#: To write, a block owns one to this many windows of samples. It computes about one window more.
_MOST_WINDOWS = 8


def rows_of(signal: Tensor, lengths: Tensor | None) -> tuple[int, Tensor | None]:
    """How many rows ``(..., time)`` has, and the length of each, given that of each item."""
    return math.prod(signal.shape[:-1]), None if lengths is None else padded.row_lengths(signal, lengths)


def grid_of(x: Tensor) -> tuple[Tensor, tuple[int, int, int]]:
    """``(..., frame, bin)`` in a form that needs no copy if it lies by frame or by bin, and its ``Grid``."""
    n_frames, n_bins = x.shape[-2:]
    return (x.mT, (n_frames * n_bins, 1, n_frames)) if is_by_bin(x) else (x, (n_frames * n_bins, n_bins, 1))


def choose_part_size(row_size: int, n_rows: int, least: int, most: int) -> int:
    """The largest size within these bounds that still makes enough blocks."""
    return min(max(row_size * n_rows // _ENOUGH_BLOCKS, least), most)


def _count_parts(row_size: int, n_rows: int, least: int, most: int) -> int:
    return -(-row_size // choose_part_size(row_size, n_rows, least, most))


def parts_to_read(layout: Layout, n_rows: int, n_fft: int) -> int:
    """For blocks that take turns at the frames."""
    return _count_parts(-(-layout.n_frames // block_shape(n_fft).n_frames), n_rows, 1, _MOST_TURNS)


def parts_to_write(layout: Layout, n_rows: int, n_fft: int, win_length: int) -> int:
    """For blocks that each own a stretch of samples."""
    # A part should also hold the frames that a block transforms at once.
    least = max(win_length, block_shape(n_fft).n_frames * layout.hop_length)
    return _count_parts(layout.length, n_rows, least, _MOST_WINDOWS * least)
