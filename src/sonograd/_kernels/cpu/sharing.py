"""Sharing out the frames of a batch.

Threads share out its *samples*. To read, a thread takes the frames that are anchored on its samples. To write, it takes
every frame that reaches them, and writes to no others. Each sum is thus made by one thread in the order of the frames,
and the results do not depend on the number of threads.
"""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from sonograd._kernels.cpu.frames import Lengths, allocate
from sonograd._kernels.cpu.simd import Floats
from sonograd._kernels.cpu.threads import share_out
from sonograd._kernels.layout import Layout

#: From where up to where, in samples or frames that are numbered through all rows.
Span = tuple[int, int]


def flat(x: Tensor) -> Floats:
    """The memory of a contiguous tensor."""
    return x.numpy(force=True).ravel()


def row_ends(signal: Tensor, lengths: Tensor | None) -> Lengths:
    """The length of each row."""
    return np.full(len(signal), signal.shape[1], np.int64) if lengths is None else lengths.numpy()


def _frame_at(layout: Layout, offset: int, shift: int = 0) -> int:
    """The first frame that is anchored ``shift`` samples after ``offset`` or later, looking no further than its row."""
    row, position = divmod(offset, layout.length)
    return row * layout.n_frames + min(max(-(-(position + shift) // layout.hop_length), 0), layout.n_frames)


def anchored_on(layout: Layout, samples: Span) -> Span:
    """The frames that a thread reads."""
    return _frame_at(layout, samples[0]), _frame_at(layout, samples[1])


def reaching(layout: Layout, samples: Span) -> Span:
    """The frames that a thread needs in order to write."""
    return _frame_at(layout, samples[0], -layout.reach), _frame_at(layout, samples[1] - 1, layout.reach + 1)


def share_samples(work: Callable[[Span, Floats], None], signal: Tensor, n_tiles: int, tile_size: int) -> None:
    """Call ``work(samples, scratch)`` on spans that together cover ``signal``."""

    def work_through(shares: Iterator[Span]) -> None:
        scratch = allocate(n_tiles, tile_size)
        for share in shares:
            work(share, scratch)

    share_out(work_through, signal.numel(), signal.numel())
