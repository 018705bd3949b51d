"""From a signal to a tile of windowed frames, and the adjoint of that.

Signals are rows in one flat array. Frames are numbered through all rows, so that short clips fill a tile too. In a
padded batch, the frames past a row's own are numbered as well, but they are *idle*. A tile that meets the end of a row
passes through a *stage*, which has one line per lane; there the padding is filled in.

Threads share out the *samples*. To read, a thread takes the frames that are anchored on its samples. To write, it takes
every frame that reaches them, and writes to no others. Each sum is thus made by one thread in the order of the frames,
and the results do not depend on the number of threads.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from sonograd._core.framing import Framing, count_each_frames
from sonograd._runtime.cpu.compile import FloatRows, Floats, Integers, Span, flat, inline, routine
from sonograd._runtime.cpu.fft import Tables, tables
from sonograd._runtime.cpu.simd import LANES, load, load_columns, splat, store
from sonograd._runtime.cpu.threads import share_out
from sonograd._runtime.layout import Layout, lay_out

_CACHE_LINE = 64


class Frames(NamedTuple):
    """All that a kernel knows of the frames of a batch."""

    layout: Layout
    #: The samples and the frames of each row.
    lengths: Integers
    counts: Integers
    window: Floats
    fft: Tables


def for_rows(values: Tensor | None, default: int, signal: Tensor) -> Integers:
    """A value for each row of ``(..., time)``, given one for each item or none."""
    n_rows = math.prod(signal.shape[:-1])
    return np.full(n_rows, default, np.int64) if values is None else flat(values).repeat(n_rows // len(values))


def frames_of(signal: Tensor, window: Tensor, lengths: Tensor | None, framing: Framing, n_fft: int) -> Frames:
    """The frames of ``(..., time)``."""
    layout = lay_out(signal.shape[-1], framing, window.shape[0])
    counts = for_rows(None if lengths is None else count_each_frames(lengths, framing), layout.n_frames, signal)
    return Frames(layout, for_rows(lengths, layout.length, signal), counts, flat(window), tables(n_fft))


def allocate(n_tiles: int, n_vectors: int) -> FloatRows:
    """Room for ``n_tiles`` tiles or stages, aligned to cache lines."""
    size = (n_vectors + 4 * LANES) * LANES
    memory = np.empty(n_tiles * size + _CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % _CACHE_LINE // 4 :][: n_tiles * size].reshape(n_tiles, size)


def share_jobs(
    work: Callable[[Span, FloatRows], None], n_jobs: int, n_samples: int, n_tiles: int, n_vectors: int
) -> None:
    """Call ``work(jobs, scratch)`` on spans that together cover ``n_jobs``. Each thread has its own scratch memory.

    The whole is as much work as the spectra of ``n_samples``.
    """

    def work_through(shares: Iterator[Span]) -> None:
        scratch = allocate(n_tiles, n_vectors)
        for share in shares:
            work(share, scratch)

    share_out(work_through, n_jobs, n_samples)


def share_samples(work: Callable[[Span, FloatRows], None], n_samples: int, n_tiles: int, n_vectors: int) -> None:
    """The same, where each sample is a job."""
    share_jobs(work, n_samples, n_samples, n_tiles, n_vectors)


@inline
def _frame_at(layout: Layout, offset: int, shift: int) -> int:
    """The first frame that is anchored ``shift`` samples after ``offset`` or later, looking no further than its row."""
    row, position = divmod(offset, layout.length)
    return row * layout.n_frames + min(max(-(-(position + shift) // layout.hop_length), 0), layout.n_frames)


@inline
def anchored_on(samples: Span, frames: Frames) -> Span:
    """The frames that a thread reads."""
    return _frame_at(frames.layout, samples[0], 0), _frame_at(frames.layout, samples[1], 0)


@inline
def reaching(samples: Span, frames: Frames) -> Span:
    """The frames that a thread needs in order to write."""
    layout = frames.layout
    return _frame_at(layout, samples[0], -layout.reach), _frame_at(layout, samples[1] - 1, layout.reach + 1)


@inline
def is_idle(first: int, count: int, frames: Frames) -> bool:
    """Whether ``count`` frames from ``first`` on all lie in the padding of one row."""
    row, index = divmod(first, frames.layout.n_frames)
    return bool(index >= frames.counts[row] and index + count <= frames.layout.n_frames)


@routine
def clear_idle(tile: Floats, n_vectors: int, first: int, count: int, frames: Frames) -> None:
    """Fill the lanes of idle frames with zeros."""
    row, index = divmod(first, frames.layout.n_frames)
    if index + count > frames.counts[row]:
        for lane in range(count):
            if is_idle(first + lane, 1, frames):
                tile[lane : n_vectors * LANES : LANES] = 0.0


@inline
def _whole_vectors(size: int) -> int:
    return -(-size // LANES) * LANES


@inline
def _line_length(size: int) -> int:
    # With one to spare, an odd number of vectors, so that the lines fall into different sets of the cache.
    return (_whole_vectors(size) + LANES) | LANES


@inline
def place_of(n: int, fft: Tables) -> int:
    """Where ``transform`` wants sample ``n`` of the frames in a tile."""
    return int(2 * fft.slots[np.uint64(n >> 1)] + (n & 1)) * LANES


@inline
def _weight(window: Floats, n: int) -> Any:
    """Halved, as unpacking requires."""
    return np.float32(0.5) * window[np.uint64(n)]


@inline
def _interior(first: int, count: int, frames: Frames) -> int:
    """Where the first window of a tile begins, if the tile is full and lies well within one row; or else -1."""
    layout = frames.layout
    row, index = divmod(first, layout.n_frames)
    start = layout.start + index * layout.hop_length
    stop = start + (LANES - 1) * layout.hop_length + len(frames.window) + LANES  # a last vector may reach further
    is_inside = count == LANES and index + LANES <= frames.counts[row] and start >= 0 and stop <= frames.lengths[row]
    return row * layout.length + start if is_inside else -1


@inline
def _locate(frame: int, frames: Frames) -> tuple[int, int, int]:
    """The offset and length of a frame's row, and where in it the window begins."""
    layout = frames.layout
    row, index = divmod(frame, layout.n_frames)
    return row * layout.length, max(frames.lengths[row], 1), layout.start + index * layout.hop_length


@inline
def _source(position: int, length: int, border: int) -> int:
    """The sample that a row has at ``position``, or -1 where it has zeros."""
    if position < -border or position >= length + border:
        return -1
    while position < 0 or position >= length:
        position = -position if position < 0 else max(2 * (length - 1), 1) - position
    return position


@inline
def _inside(start: int, size: int, begin: int, end: int) -> tuple[int, int]:
    """A range of whole vectors, counted from ``start`` and within ``size``, that lies between ``begin`` and ``end``."""
    first = min(max(begin - start, 0), size)
    return first, first + max(min(end - start, size) - first, 0) // LANES * LANES


@routine
def _fill_stage(stage: Floats, signal: Floats, first: int, count: int, frames: Frames) -> None:
    size = len(frames.window)
    for lane in range(LANES):
        row, length, start = _locate(first + min(lane, count - 1), frames)
        line = lane * _line_length(size)
        begin, end = _inside(start, size, 0, length)
        for n in range(begin, end, LANES):
            store(stage, line + n, load(signal, row + start + n))
        for low, high in ((0, begin), (end, size)):
            for n in range(low, high):
                source = _source(start + n, length, frames.layout.border)
                stage[np.uint64(line + n)] = 0.0 if source < 0 else signal[np.uint64(row + source)]


@inline
def load_frames(tile: Floats, stage: Floats, signal: Floats, first: int, count: int, frames: Frames) -> None:
    """Fill ``tile`` for ``transform`` with ``count`` frames from ``first`` on. Spare lanes repeat the last one."""
    window, fft, size = frames.window, frames.fft, len(frames.window)
    lines, start, stride = signal, _interior(first, count, frames), frames.layout.hop_length
    if start < 0:
        _fill_stage(stage, signal, first, count, frames)
        lines, start, stride = stage, 0, _line_length(size)
    for block in range(0, size, LANES):
        samples = load_columns(lines, start + block, stride)
        for i in range(LANES):
            if block + i < size:
                store(tile, place_of(block + i, fft), samples[i] * splat(_weight(window, block + i)))
    for n in range(size, 2 * len(fft.slots)):
        store(tile, place_of(n, fft), splat(0.0))


@inline
def add_frames(
    tile: Floats, stage: Floats, signal: Floats, owned: Span, first: int, count: int, frames: Frames
) -> None:
    """The adjoint of ``load_frames``, for a tile in natural order. Only offsets in ``owned`` are written to.

    However it goes about it, each sample gets the same products in the order of the frames.
    """
    window, size, hop = frames.window, len(frames.window), frames.layout.hop_length
    start, whole, span = _interior(first, count, frames), size // LANES * LANES, (LANES - 1) * hop + size
    if start < owned[0] or start + _whole_vectors(span) > owned[1]:
        _add_at_edges(tile, stage, signal, owned, first, count, frames)
    elif hop < LANES:  # a load that straddles a recent store would wait for it, so each vector is written only once
        _weigh_into_stage(stage, tile, window)
        for offset in range(0, span, LANES):
            total = load(signal, start + offset)
            for lane in range(LANES):
                if -LANES < offset - lane * hop < size:
                    total = total + load(stage, LANES + lane * _line_length(size) + offset - lane * hop)
            store(signal, start + offset, total)
    else:  # an earlier frame meets a sample later in its window, so this goes down the window
        for n in range(size - 1, whole - 1, -1):
            for lane in range(LANES):
                signal[np.uint64(start + lane * hop + n)] += tile[np.uint64(n * LANES + lane)] * _weight(window, n)
        for block in range(whole - LANES, -1, -LANES):
            pieces, weights = load_columns(tile, block * LANES, LANES), splat(0.5) * load(window, block)
            for lane in range(LANES):
                offset = start + lane * hop + block
                store(signal, offset, load(signal, offset) + pieces[lane] * weights)


@inline
def _weigh_into_stage(stage: Floats, tile: Floats, window: Floats) -> None:
    """Each line gets a windowed frame. A vector of zeros comes before the first, and after each."""
    size, line_length = len(window), _line_length(len(window))
    for n in range(size):
        store(tile, n * LANES, load(tile, n * LANES) * splat(_weight(window, n)))
    for block in range(0, size, LANES):
        pieces = load_columns(tile, block * LANES, LANES)
        for lane in range(LANES):
            store(stage, LANES + lane * line_length + block, pieces[lane])
    for lane in range(LANES):
        store(stage, lane * line_length, splat(0.0))
        store(stage, LANES + lane * line_length + size, splat(0.0))


@routine
def _add_at_edges(
    tile: Floats, stage: Floats, signal: Floats, owned: Span, first: int, count: int, frames: Frames
) -> None:
    size = len(frames.window)
    _weigh_into_stage(stage, tile, frames.window)
    for lane in range(count):
        if is_idle(first + lane, 1, frames):
            continue
        row, length, start = _locate(first + lane, frames)
        line = LANES + lane * _line_length(size)
        begin, end = _inside(start, size, max(owned[0] - row, 0), min(owned[1] - row, length))
        for low, high in ((0, begin), (end, size)):
            for n in range(low, high):
                source = _source(start + n, length, frames.layout.border)
                if source >= 0 and owned[0] <= row + source < owned[1]:
                    signal[np.uint64(row + source)] += stage[np.uint64(line + n)]
            for n in range(high, end, LANES):  # what lies between the two ranges
                store(signal, row + start + n, load(signal, row + start + n) + load(stage, line + n))
