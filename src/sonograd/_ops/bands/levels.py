"""The steps between a transformed tile and its levels or bands on the CPU, and their adjoints."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from sonograd._ops.bands import Level
from sonograd._runtime.cpu.arithmetic import Complex, polar, power, scaled
from sonograd._runtime.cpu.compile import FloatRows, Floats, IntegerRows, Kernel, inline, routine, rows
from sonograd._runtime.cpu.fft import Tables, bin_pair, put_bin_pair_gradient
from sonograd._runtime.cpu.simd import LANES, Lanes, fma, if_less, load, splat, sqrt, store

#: Below this, a magnitude counts as zero.
_LEAST = 2.0**-125

#: A level is a guarded power, the root of one, or a magnitude, which has no guard and is exact however small it is.
_POWER, _ROOT, _MAGNITUDE = range(3)

#: The floor and the offset.
_Guard = tuple[Lanes, Lanes]


class Bank(NamedTuple):
    """Weights ``(bin, band)``. If there are no bands, the levels stay as they are."""

    weights: FloatRows
    #: The first bin of each band that has weight, and then the one after its last.
    ranges: IntegerRows


@Kernel
def _ranges_kernel(bank: Bank) -> None:
    begins, ends, n_bins = bank.ranges[0], bank.ranges[1], len(bank.weights)
    begins[:], ends[:] = n_bins, 0
    for k in range(n_bins):
        weights = bank.weights[k]
        for band in range(len(weights)):
            begins[band] = min(begins[band], k if weights[band] != 0 else n_bins)
            ends[band] = k + 1 if weights[band] != 0 else ends[band]


def bank_of(weights: Tensor | None) -> Bank:
    """The bank as the kernels take it."""
    if weights is None:
        return Bank(np.empty((0, 0), np.float32), np.empty((2, 0), np.int64))
    bank = Bank(rows(weights), np.empty((2, weights.shape[1]), np.int64))
    _ranges_kernel(bank)
    return bank


@inline
def count_values(bank: Bank, fft: Tables) -> int:
    """The bands of a frame, or else its bins."""
    return bank.weights.shape[1] or len(fft.slots) + 1


@inline
def _kind(level: Level) -> int:
    return _POWER if level.power == 2 else _ROOT if level.floor > 0 or level.offset > 0 else _MAGNITUDE


@inline
def _guarded_power(z: Complex, guard: _Guard) -> Lanes:
    return if_less(power(z), guard[0], guard[0], power(z)) + guard[1]


@inline
def _level(z: Complex, guard: _Guard, kind: int) -> Lanes:
    if kind == _MAGNITUDE:
        return polar(z, _LEAST)[1]
    return _guarded_power(z, guard) if kind == _POWER else sqrt(_guarded_power(z, guard))


@inline
def _bin_gradient(z: Complex, of_level: Lanes, guard: _Guard, kind: int) -> Complex:
    zero = splat(0.0)
    if kind == _MAGNITUDE:
        unit, size, _ = polar(z, _LEAST)
        return scaled(unit, if_less(size, splat(_LEAST / 2), zero, of_level))
    of_level = if_less(power(z), guard[0], zero, of_level)
    if kind == _POWER:
        return scaled(z, of_level + of_level)
    # The direction comes first: a tiny level may have a huge gradient.
    return scaled(scaled(z, splat(1.0) / sqrt(_guarded_power(z, guard))), of_level)


@inline
def _find_levels(levels: Floats, tile: Floats, fft: Tables, level: Level, kind: int) -> None:
    guard = splat(level.floor), splat(level.offset)
    for k in range(len(fft.rotations)):
        low, high = bin_pair(tile, fft, k)
        store(levels, (len(fft.slots) - k) * LANES, _level(high, guard, kind))
        store(levels, k * LANES, _level(low, guard, kind))


@inline
def _pull_levels(adjoint: Floats, of_levels: Floats, tile: Floats, fft: Tables, level: Level, kind: int) -> None:
    guard = splat(level.floor), splat(level.offset)
    for k in range(len(fft.rotations)):
        low, high = bin_pair(tile, fft, k)
        of_low = _bin_gradient(low, load(of_levels, k * LANES), guard, kind)
        of_high = _bin_gradient(high, load(of_levels, (len(fft.slots) - k) * LANES), guard, kind)
        put_bin_pair_gradient(adjoint, fft, k, of_low, of_high)


@routine
def find_values(values: Floats, spare: Floats, tile: Floats, fft: Tables, level: Level, bank: Bank) -> None:
    """Fill ``values`` with the levels or bands of a transformed tile."""
    n_bands = bank.weights.shape[1]
    levels = spare if n_bands else values
    if _kind(level) == _POWER:  # with a constant in each call, no loop has to branch
        _find_levels(levels, tile, fft, level, _POWER)
    elif _kind(level) == _ROOT:
        _find_levels(levels, tile, fft, level, _ROOT)
    else:
        _find_levels(levels, tile, fft, level, _MAGNITUDE)
    for band in range(n_bands):
        total = splat(0.0)
        for k in range(bank.ranges[0, band], bank.ranges[1, band]):
            total = fma(splat(bank.weights[np.uint64(k), np.uint64(band)]), load(levels, k * LANES), total)
        store(values, band * LANES, total)


@routine
def pull_back(
    adjoint: Floats, of_values: Floats, spare: Floats, tile: Floats, fft: Tables, level: Level, bank: Bank
) -> None:
    """The adjoint of ``find_values``. A ``transform`` of what it fills in gives the gradient of the samples."""
    top, n_bands = len(fft.slots), bank.weights.shape[1]
    of_levels = spare if n_bands else of_values
    if n_bands:
        of_levels[: (top + 1) * LANES] = 0.0
    for band in range(n_bands):
        of_band = load(of_values, band * LANES)
        for k in range(bank.ranges[0, band], bank.ranges[1, band]):
            weight = splat(bank.weights[np.uint64(k), np.uint64(band)])
            store(of_levels, k * LANES, fma(weight, of_band, load(of_levels, k * LANES)))
    if _kind(level) == _POWER:
        _pull_levels(adjoint, of_levels, tile, fft, level, _POWER)
    elif _kind(level) == _ROOT:
        _pull_levels(adjoint, of_levels, tile, fft, level, _ROOT)
    else:
        _pull_levels(adjoint, of_levels, tile, fft, level, _MAGNITUDE)
