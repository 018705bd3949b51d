"""Sharing a kernel's work among as many threads as PyTorch may use."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

#: A few shares per thread even out the load when PyTorch's own idle threads still hold a core.
_SHARES_PER_THREAD = 4


@cache
def _pool(n_workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_workers, thread_name_prefix="sonograd")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def share_out(work: Callable[[int, int], None], total: int, least_share: int) -> None:
    """Call ``work(begin, end)`` on ranges that cover ``range(total)``. Its results must not depend on the cuts."""
    n_threads = torch.get_num_threads()
    n_shares = min(n_threads * _SHARES_PER_THREAD, total // least_share)
    if n_threads == 1 or n_shares <= 1:
        work(0, total)
        return

    shares = iter([(total * i // n_shares, total * (i + 1) // n_shares) for i in range(n_shares)])

    def take_shares() -> None:
        for begin, end in shares:
            work(begin, end)

    helpers = [_pool(n_threads - 1).submit(take_shares) for _ in range(min(n_threads, n_shares) - 1)]
    take_shares()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
