"""Sharing a kernel's work among as many threads as PyTorch may use.

After each parallel operation, PyTorch's OpenMP threads spin for some milliseconds in wait of the next. Threads of our
own would have to compete with them for the cores, so the work goes to those very threads where that is possible. A
pool serves elsewhere, and in a forked process, where OpenMP would wait for threads that no longer exist.
"""

import ctypes
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from operator import length_hint
from typing import Any

import torch

from sonograd._runtime.backend import is_forked

#: A few shares per thread even out the load when a core is busy with something else.
_SHARES_PER_THREAD = 4

#: Fewer samples than this are not worth waking a thread for.
_LEAST_SHARE = 2**15

_Region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def _openmp() -> Any:
    """What runs a parallel region in the OpenMP library that PyTorch is linked to, if that has GNU's interface."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    parallel.argtypes, parallel.restype = (_Region, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint), None
    return parallel


def _run_on_openmp(task: Callable[[], None], n_threads: int) -> None:
    errors: list[BaseException] = []

    def region(_: int) -> None:
        try:
            task()
        except BaseException as error:  # it cannot pass through OpenMP
            errors.append(error)

    _openmp()(_Region(region), None, n_threads, 0)
    if errors:
        raise errors[0]


@cache
def _pool(n_workers: int, process: int) -> ThreadPoolExecutor:
    """One for each ``process``, since a child has none of its parent's threads."""
    return ThreadPoolExecutor(n_workers, thread_name_prefix="sonograd")


def _run_on_pool(task: Callable[[], None], n_threads: int) -> None:
    helpers = [_pool(n_threads - 1, os.getpid()).submit(task) for _ in range(n_threads - 1)]
    task()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def share_out(work: Callable[[Iterator[tuple[int, int]]], None], total: int, n_samples: int) -> None:
    """Have each thread call ``work(shares)``. They all draw on one iterator of ``(begin, end)`` that cover ``total``.

    The whole is as much work as the spectra of ``n_samples``. The results must not depend on where the cuts fall.
    """
    n_threads = torch.get_num_threads()
    n_shares = min(n_threads * _SHARES_PER_THREAD, n_samples // _LEAST_SHARE, total)
    if n_threads == 1 or n_shares <= 1:
        work(iter([(0, total)]))
        return
    shares = iter([(total * i // n_shares, total * (i + 1) // n_shares) for i in range(n_shares)])

    def task() -> None:
        if length_hint(shares):  # a thread that finds nothing left need not set itself up
            work(shares)

    # All of OpenMP's threads take part even if there are fewer shares: a smaller team would make it end the others.
    (_run_on_pool if is_forked() or _openmp() is None else _run_on_openmp)(task, n_threads)


def share_rows(work: Callable[[tuple[int, int]], None], shape: Sequence[int]) -> None:
    """Call ``work((begin, end))`` on runs of rows, which together cover a signal of this ``shape``."""

    def work_through(shares: Iterator[tuple[int, int]]) -> None:
        for share in shares:
            work(share)

    share_out(work_through, math.prod(shape[:-1]), math.prod(shape))
