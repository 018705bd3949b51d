"""The real FFT of a tile, in place. ``fft_plan`` has the mathematics and the names.

A tile is a flat array of ``n_fft`` vectors. Complex value ``m`` is the vectors ``2m`` and ``2m + 1``, so samples in
their natural order are already packed. The passes want their input in digit-reversed order, which costs nothing:
whoever fills the tile puts value ``m`` at ``slots[m]``. Indices are unsigned where it matters, so that Numba does not
test them for wrapping around.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from sonograd._runtime.cpu.arithmetic import Complex, add_scaled, minus_plus_i, plus_minus, scaled, times
from sonograd._runtime.cpu.compile import Complexes, Floats, Integers, inline, routine
from sonograd._runtime.cpu.simd import LANES, Lanes, load, splat, store
from sonograd._runtime.fft_plan import plan

Values: TypeAlias = tuple[Complex, ...]

_ROOT_HALF, _SIN_THIRD = math.sqrt(0.5), math.sin(math.tau / 3)
_COS_FIFTH, _SIN_FIFTH = math.cos(math.tau / 5), math.sin(math.tau / 5)
_COS_TWO_FIFTHS, _SIN_TWO_FIFTHS = math.cos(2 * math.tau / 5), math.sin(2 * math.tau / 5)


class Tables(NamedTuple):
    """A plan, in the form that compiled code reads."""

    radices: Integers
    twiddles: Complexes
    rotations: Complexes
    slots: Integers


@cache
def tables(n_fft: int) -> Tables:
    """The tables for one size."""
    radices, twiddles, rotations = plan(n_fft)
    slots = np.arange(n_fft // 2, dtype=np.int64).reshape(radices[::-1]).T.ravel()
    return Tables(np.array(radices, np.int64), twiddles, rotations, slots)


@inline
def get(tile: Floats, m: int) -> Complex:
    """Complex value ``m`` of a tile."""
    return load(tile, 2 * LANES * m), load(tile, 2 * LANES * m + LANES)


@inline
def put(tile: Floats, m: int, z: Complex) -> None:
    """The inverse of ``get``."""
    store(tile, 2 * LANES * m, z[0])
    store(tile, 2 * LANES * m + LANES, z[1])


@inline
def _dft2(z: Values) -> Values:
    return plus_minus(z[0], z[1])


@inline
def _dft3(z: Values) -> Values:
    total, difference = plus_minus(z[1], z[2])
    y1, y2 = minus_plus_i(add_scaled(z[0], -0.5, total), scaled(difference, splat(_SIN_THIRD)))
    return plus_minus(z[0], total)[0], y1, y2


@inline
def _dft4(z: Values) -> Values:
    even_sum, even_difference = plus_minus(z[0], z[2])
    odd_sum, odd_difference = plus_minus(z[1], z[3])
    y0, y2 = plus_minus(even_sum, odd_sum)
    y1, y3 = minus_plus_i(even_difference, odd_difference)
    return y0, y1, y2, y3


@inline
def _dft5(z: Values) -> Values:
    # Terms q and 5 - q have equal cosines and opposite sines.
    outer_sum, outer_difference = plus_minus(z[1], z[4])
    inner_sum, inner_difference = plus_minus(z[2], z[3])
    y1, y4 = minus_plus_i(
        add_scaled(add_scaled(z[0], _COS_FIFTH, outer_sum), _COS_TWO_FIFTHS, inner_sum),
        add_scaled(scaled(outer_difference, splat(_SIN_FIFTH)), _SIN_TWO_FIFTHS, inner_difference),
    )
    y2, y3 = minus_plus_i(
        add_scaled(add_scaled(z[0], _COS_TWO_FIFTHS, outer_sum), _COS_FIFTH, inner_sum),
        add_scaled(scaled(outer_difference, splat(_SIN_TWO_FIFTHS)), -_SIN_FIFTH, inner_difference),
    )
    return plus_minus(z[0], plus_minus(outer_sum, inner_sum)[0])[0], y1, y2, y3, y4


@inline
def _eighth_turn(z: Complex) -> Complex:
    return scaled(minus_plus_i(z, z)[0], splat(_ROOT_HALF))


@inline
def _dft8(z: Values) -> Values:
    even, odd = _dft4((z[0], z[2], z[4], z[6])), _dft4((z[1], z[3], z[5], z[7]))
    y0, y4 = plus_minus(even[0], odd[0])
    y1, y5 = plus_minus(even[1], _eighth_turn(odd[1]))
    y2, y6 = minus_plus_i(even[2], odd[2])
    y3, y7 = minus_plus_i(even[3], _eighth_turn(odd[3]))
    return y0, y1, y2, y3, y4, y5, y6, y7


def _make_pass(radix: int, dft: Callable[[Values], Values]) -> Callable[..., None]:
    def merge(tile: Floats, begin: int, end: int, span: int, twiddles: Complexes) -> None:
        """Merge the transforms of length ``span`` that lie between ``begin`` and ``end``, ``radix`` at a time."""
        for block in range(begin, end, radix * span):
            for k in range(span):
                z = get(tile, block + k)
                terms = (z, z, z, z, z, z, z, z)  # a tuple stays in registers; a smaller radix uses the first few
                for q in range(1, radix):
                    term = get(tile, block + k + q * span)
                    if span > 1:
                        term = times(term, twiddles[np.uint64(q * span - 1 + k)])
                    terms = tuple_setitem(terms, q, term)
                bins = dft(terms)
                for q in range(radix):
                    put(tile, block + k + q * span, bins[q])

    merge.__qualname__ = f"merge{radix}"  # Numba names the symbol after it
    # As a routine, it would run at half speed in the process that compiles it. That process calls each routine as LLVM
    # left it after one round of optimisation, and `terms` needs two to reach the registers.
    return inline(merge)


_merge2, _merge3, _merge4 = _make_pass(2, _dft2), _make_pass(3, _dft3), _make_pass(4, _dft4)
_merge5, _merge8 = _make_pass(5, _dft5), _make_pass(8, _dft8)


@routine
def transform(tile: Floats, fft: Tables) -> None:
    """Replace the packed frames, which lie in their slots, by ``Z`` in its natural order."""
    size, span = len(fft.slots), 1
    for radix in fft.radices:
        if radix == 8:
            _merge8(tile, 0, size, span, fft.twiddles)
        elif radix == 5:
            _merge5(tile, 0, size, span, fft.twiddles)
        elif radix == 4:
            _merge4(tile, 0, size, span, fft.twiddles)
        elif radix == 3:
            _merge3(tile, 0, size, span, fft.twiddles)
        else:
            _merge2(tile, 0, size, span, fft.twiddles)
        span *= radix


@inline
def _unpack(low: Complex, high: Complex, rotation: complex) -> tuple[Complex, Complex]:
    total, difference = plus_minus(low, (high[0], -high[1]))
    low, high = plus_minus(total, times(difference, rotation))
    return low, (high[0], -high[1])


@inline
def bin_pair(tile: Floats, fft: Tables, k: int) -> tuple[Complex, Complex]:
    """Bins ``k`` and ``M - k`` of a transformed tile."""
    return _unpack(get(tile, k), get(tile, len(fft.slots) - k if k else 0), fft.rotations[np.uint64(k)])


@inline
def inverse_weight(k: int, fft: Tables) -> Lanes:
    """What turns the adjoint into the inverse: the weight of bins ``k`` and ``M - k``."""
    return splat((1.0 if k else 0.5) / len(fft.slots))


@inline
def put_bin_pair_gradient(tile: Floats, fft: Tables, k: int, low: Complex, high: Complex) -> None:
    """The adjoint of ``bin_pair``. Once all pairs are in, ``transform`` gives the gradient of the samples."""
    low, high = _unpack(low, high, fft.rotations[np.uint64(k)].conjugate())
    if k == 0:
        put(tile, 0, plus_minus(low, high)[0])
    else:
        put(tile, fft.slots[np.uint64(len(fft.slots) - k)], low)
        put(tile, fft.slots[np.uint64(k)], high)
