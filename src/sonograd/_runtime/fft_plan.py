"""The FFT that the CPU and CUDA kernels both compute: its sizes, its passes and its constants.

A real frame ``u`` of ``n_fft = 2 M`` samples is read as ``M`` complex values ``z[m] = u[2m] + i u[2m+1]``.

**Passes.** ``Z``, the DFT of ``z``, is found by decimation in time. A pass merges ``radix`` transforms of length
``span`` into one: it multiplies bin ``k`` of the ``q``-th by the twiddle ``exp(-2 pi i q k / (radix * span))``, and
takes a small DFT over ``q``.

**Unpacking.** With ``S, D = Z[k] ± conj(Z[M-k])`` and the rotation ``t = -i exp(-2 pi i k / n_fft)``, the bins of
``u`` come in pairs: ``2 X[k] = S + t D`` and ``2 X[M-k] = conj(S - t D)``, for ``k`` from 0 to ``M // 2``. ``Z[M]``
means ``Z[0]``. The kernels halve the window, which takes care of the 2.

**Adjoint.** The transpose of unpacking is unpacking with ``conj(t)``, where both results for ``k = 0`` add up in
``Z[0]``. The transpose of a DFT is the same DFT on bins in reverse order. So gradients need no second FFT.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


def _factor(size: int) -> tuple[int, ...]:
    radices = []
    for radix in (8, 5, 4, 3, 2):  # the largest first, since the first pass has no twiddles
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return tuple(radices) if size == 1 else ()


#: Every ``n_fft`` that a kernel takes: the even numbers from 4 to 4096 that have no prime factor above 5.
SIZES = frozenset(n_fft for n_fft in range(4, 4097, 2) if _factor(n_fft // 2))


class Plan(NamedTuple):
    """The constants of one size."""

    #: The radix of each pass.
    radices: tuple[int, ...]
    #: Pass after pass, each laid out ``(q - 1, k)``. Those of a pass begin at ``span - 1``.
    twiddles: NDArray[np.complex64]
    #: ``t`` for each pair of bins.
    rotations: NDArray[np.complex64]


@cache
def plan(n_fft: int) -> Plan:
    """The constants for one of ``SIZES``, rounded from float64."""
    radices = _factor(n_fft // 2)
    turns, span = [], 1
    for radix in radices:
        turns.append(np.outer(np.arange(1, radix), np.arange(span)).ravel() / (radix * span))
        span *= radix
    twiddles = np.exp(-2j * np.pi * np.concatenate(turns))
    rotations = -1j * np.exp(-2j * np.pi * np.arange(n_fft // 4 + 1) / n_fft)
    return Plan(radices, twiddles.astype(np.complex64), rotations.astype(np.complex64))
