"""Into how many parts to cut each row. A block takes one part."""

from sonograd._kernels.cuda.source import block_shape
from sonograd._kernels.layout import Layout

#: Enough blocks to fill a large GPU a few times over. Work is cut finer only until there are this many.
_ENOUGH_BLOCKS = 2048

#: To read, a block takes at most this many turns at a row's frames, which keeps any float32 sums short.
_MOST_TURNS = 8

#: To write, a block owns one to this many windows of samples. It computes about one window more.
_MOST_WINDOWS = 8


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
