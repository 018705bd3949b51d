"""Between a tile and a spectrogram, which may lie in memory frame after frame or bin after bin."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from sonograd._runtime.cpu.compile import Floats, flat, inline, routine
from sonograd._runtime.cpu.simd import LANES, interleave, load, load_columns, separate, store
from sonograd._runtime.layout import is_by_bin


class Grid(NamedTuple):
    """Values ``(row, frame, bin)``. In a tile, each bin is one vector for each part."""

    values: Floats
    n_frames: int
    n_bins: int
    #: 2 for complex values, and else 1.
    n_parts: int
    is_by_bin: bool


def grid_of(x: Tensor) -> Grid:
    """``(..., frame, bin)``: its own memory if it lies in one of the two ways, and else a copy."""
    by_bin = is_by_bin(x)
    return Grid(flat(x.mT if by_bin else x).view(np.float32), x.shape[-2], x.shape[-1], 1 + x.is_complex(), by_bin)


@inline
def _place(grid: Grid, frame: int) -> tuple[int, int]:
    """The offset of a frame, and the stride of its bins."""
    if not grid.is_by_bin:
        return frame * grid.n_bins * grid.n_parts, grid.n_parts
    row, index = divmod(frame, grid.n_frames)
    return (row * grid.n_bins * grid.n_frames + index) * grid.n_parts, grid.n_frames * grid.n_parts


@inline
def _has_vectors(grid: Grid, first: int, count: int) -> bool:
    is_wide = first % grid.n_frames + LANES <= grid.n_frames if grid.is_by_bin else grid.n_bins * grid.n_parts >= LANES
    return count == LANES and is_wide


@inline
def load_grid(tile: Floats, grid: Grid, first: int, count: int) -> None:
    """Fill ``tile`` with ``count`` frames from ``first`` on. Spare lanes repeat the last one."""
    values, width, (start, stride) = grid.values, grid.n_bins * grid.n_parts, _place(grid, first)
    if not _has_vectors(grid, first, count):
        for lane in range(LANES):
            start = _place(grid, first + min(lane, count - 1))[0]
            for part in range(grid.n_parts):
                for k in range(grid.n_bins):
                    tile[np.uint64((k * grid.n_parts + part) * LANES + lane)] = values[
                        np.uint64(start + k * stride + part)
                    ]
    elif not grid.is_by_bin:
        for step in range(0, width, LANES):
            block = min(step, width - LANES)
            columns = load_columns(values, start + block, width)
            for i in range(LANES):
                store(tile, (block + i) * LANES, columns[i])
    elif grid.n_parts == 1:
        for k in range(grid.n_bins):
            store(tile, k * LANES, load(values, start + k * stride))
    else:
        for k in range(grid.n_bins):
            real, imag = separate(load(values, start + k * stride), load(values, start + k * stride + LANES))
            store(tile, 2 * k * LANES, real)
            store(tile, (2 * k + 1) * LANES, imag)


@routine
def store_grid(grid: Grid, tile: Floats, first: int, count: int) -> None:
    """The inverse of ``load_grid``. Real values must lie frame after frame."""
    values, width, (start, stride) = grid.values, grid.n_bins * grid.n_parts, _place(grid, first)
    if not _has_vectors(grid, first, count):
        for lane in range(count):
            start = _place(grid, first + lane)[0]
            for part in range(grid.n_parts):
                for k in range(grid.n_bins):
                    values[np.uint64(start + k * stride + part)] = tile[
                        np.uint64((k * grid.n_parts + part) * LANES + lane)
                    ]
    elif not grid.is_by_bin:
        for step in range(0, width, LANES):
            block = min(step, width - LANES)
            lines = load_columns(tile, block * LANES, LANES)
            for lane in range(LANES):
                store(values, start + lane * width + block, lines[lane])
    else:
        for k in range(grid.n_bins):
            early, late = interleave(load(tile, 2 * k * LANES), load(tile, (2 * k + 1) * LANES))
            store(values, start + k * stride, early)
            store(values, start + k * stride + LANES, late)
