"""From a signal to a tile of windowed frames, and the adjoint of that.

Signals are ``(row, time)`` and contiguous. Frames are numbered through all rows, so that short clips fill a tile too.
On their way they pass through a *stage*, which has one line per lane; there the padding is filled in.
Each row has its own entry in ``lengths``. The frames past that are numbered too, but they are *idle*.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from sonograd._kernels.cpu.compile import inline, routine
from sonograd._kernels.cpu.fft import Tables, tables
from sonograd._kernels.cpu.simd import LANES, Floats, load, load_columns, splat, store
from sonograd._kernels.layout import Layout

_CACHE_LINE = 64

Lengths: TypeAlias = NDArray[np.int64]


def framing_types() -> tuple[Any, Any]:
    """Numba's types of a ``Layout`` and of ``Tables``, for a kernel's signature. They are the same at every size."""
    return numba.typeof(Layout(*[0] * len(Layout._fields))), numba.typeof(tables(32))


def allocate(n_tiles: int, n_fft: int) -> Floats:
    """Room for ``n_tiles`` tiles or stages, aligned to cache lines."""
    size = (n_fft + 2 * LANES) * LANES
    memory = np.empty(n_tiles * size + _CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % _CACHE_LINE // 4 :][: n_tiles * size].reshape(n_tiles, size)


@inline
def _line_length(window: Floats) -> int:
    # An odd number of vectors, so that the lines fall into different sets of the cache.
    return (-(-len(window) // LANES) | 1) * LANES


@inline
def place_of(n: int, fft: Tables) -> int:
    """Where ``transform`` wants sample ``n`` of the frames in a tile."""
    return int(2 * fft.slots[n // 2] + n % 2) * LANES


@inline
def _reflect(position: int, length: int) -> int:
    while position < 0 or position >= length:
        position = -position if position < 0 else max(2 * (length - 1), 1) - position
    return position


@inline
def _is_zero(position: int, length: int, layout: Layout) -> bool:
    return position < -layout.border or position >= length + layout.border


@inline
def _sample(signal: Floats, row: int, position: int, length: int, layout: Layout) -> np.float32:
    return np.float32(0) if _is_zero(position, length, layout) else signal[row + _reflect(position, length)]


@inline
def _locate(layout: Layout, lengths: Lengths, frame: int) -> tuple[int, int, int]:
    """The offset and length of a frame's row, and where in it the window begins. An idle frame stays at the end."""
    row, index = divmod(frame, layout.n_frames)
    return row * layout.length, max(lengths[row], 1), layout.start + min(index * layout.hop_length, lengths[row])


@inline
def is_idle(layout: Layout, lengths: Lengths, first: int, count: int) -> bool:
    """Whether ``count`` frames from ``first`` on all lie in the padding of one row."""
    row, index = divmod(first, layout.n_frames)
    is_past = index * layout.hop_length > lengths[row] - layout.least or lengths[row] == 0
    return bool(is_past and index + count <= layout.n_frames)


@inline
def _inside(start: int, size: int, begin: int, end: int) -> tuple[int, int]:
    """A range of whole vectors, counted from ``start`` and within ``size``, that lies between ``begin`` and ``end``."""
    first = min(max(begin - start, 0), size)
    return first, first + max(min(end - start, size) - first, 0) // LANES * LANES


@routine
def load_frames(
    tile: Floats,
    stage: Floats,
    signal: Floats,
    first: int,
    count: int,
    layout: Layout,
    lengths: Lengths,
    window: Floats,
    fft: Tables,
) -> None:
    """Fill ``tile`` for ``transform`` with ``count`` frames from ``first`` on. Spare lanes repeat the last one."""
    size, line_length = len(window), _line_length(window)
    for lane in range(LANES):
        row, length, start = _locate(layout, lengths, first + min(lane, count - 1))
        line = lane * line_length
        begin, end = _inside(start, size, 0, length)
        for n in range(begin):
            stage[line + n] = _sample(signal, row, start + n, length, layout)
        for n in range(begin, end, LANES):
            store(stage, line + n, load(signal, row + start + n))
        for n in range(end, size):
            stage[line + n] = _sample(signal, row, start + n, length, layout)

    for block in range(0, size, LANES):
        samples = load_columns(stage, block, line_length)
        for i in range(LANES):
            n = block + i
            if n < size:
                store(tile, place_of(n, fft), samples[i] * splat(0.5 * window[n]))
    for n in range(size, 2 * len(fft.slots)):
        store(tile, place_of(n, fft), splat(0.0))


@routine
def add_frames(
    tile: Floats,
    stage: Floats,
    signal: Floats,
    first: int,
    count: int,
    layout: Layout,
    lengths: Lengths,
    window: Floats,
    owned: range,
) -> None:
    """The adjoint of ``load_frames``, for a tile in natural order. Only offsets in ``owned`` are written to."""
    size, line_length = len(window), _line_length(window)
    for block in range(0, size, LANES):
        pieces = load_columns(tile, block * LANES, LANES)
        for lane in range(LANES):
            store(stage, lane * line_length + block, pieces[lane] * splat(0.5))

    for lane in range(count):
        if is_idle(layout, lengths, first + lane, 1):
            continue
        row, length, start = _locate(layout, lengths, first + lane)
        line = lane * line_length
        begin, end = _inside(start, size, max(owned.start - row, 0), min(owned.stop - row, length))
        _add_reflected(signal, stage, line, window, row, start, length, layout, range(begin), owned)
        for n in range(begin, end, LANES):
            store(signal, row + start + n, load(signal, row + start + n) + load(stage, line + n) * load(window, n))
        _add_reflected(signal, stage, line, window, row, start, length, layout, range(end, size), owned)


@inline
def _add_reflected(
    signal: Floats,
    stage: Floats,
    line: int,
    window: Floats,
    row: int,
    start: int,
    length: int,
    layout: Layout,
    ns: range,
    owned: range,
) -> None:
    for n in ns:
        offset = row + _reflect(start + n, length)
        if owned.start <= offset < owned.stop and not _is_zero(start + n, length, layout):
            signal[offset] += stage[line + n] * window[n]


@routine
def load_values(tile: Floats, values: Floats, first: int, count: int, width: int) -> None:
    """Fill ``width`` vectors of ``tile`` from ``values``, which is ``(frame, width)``. Spare lanes repeat the last."""
    whole = width // LANES * LANES if count == LANES else 0
    for block in range(0, whole, LANES):
        columns = load_columns(values, first * width + block, width)
        for i in range(LANES):
            store(tile, (block + i) * LANES, columns[i])
    for lane in range(LANES):
        for i in range(whole, width):
            tile[i * LANES + lane] = values[(first + min(lane, count - 1)) * width + i]


@routine
def store_values(values: Floats, tile: Floats, first: int, count: int, width: int) -> None:
    """The inverse of ``load_values``."""
    whole = width // LANES * LANES if count == LANES else 0
    for block in range(0, whole, LANES):
        rows = load_columns(tile, block * LANES, LANES)
        for lane in range(LANES):
            store(values, (first + lane) * width + block, rows[lane])
    for lane in range(count):
        for i in range(whole, width):
            values[(first + lane) * width + i] = tile[i * LANES + lane]
