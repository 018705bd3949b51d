"""Kernels in forked workers, and from several threads at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import sonograd
from sonograd._runtime.cpu import threads
from tests.kernels.moments import fused, resolution
from tests.measures import run_python, torch_threads


def _work(seed, device="cpu"):
    """Large enough for sonograd to use threads, but not PyTorch, whose own do not survive a fork."""
    signals = torch.randn(2, 3, 10001, generator=torch.Generator().manual_seed(seed)).to(device)
    with sonograd.backend("kernel"):
        return fused(*signals, [resolution(256, 50, 240, device)])


def _work_in_worker(seed):
    with torch_threads(2):  # the loader has set it to one
        return _work(seed)


@pytest.fixture(params=["OpenMP", "pool"])
def _either_kind_of_threads(request, monkeypatch):
    if request.param == "pool":
        monkeypatch.setattr(threads, "_openmp", lambda: None)


pytestmark = pytest.mark.usefixtures("_either_kind_of_threads")


def test_shares_cover_the_work_once_on_several_threads():
    taken, both_running = [], threading.Barrier(2, timeout=30)

    def work(shares):
        both_running.wait()
        taken.extend(shares)

    with torch_threads(2):
        threads.share_out(work, 1001, 10**6)
    assert sorted(i for share in taken for i in range(*share)) == list(range(1001))


def test_an_error_in_a_thread_reaches_the_caller():
    caller, both_running = threading.get_ident(), threading.Barrier(2, timeout=30)

    def work(shares):
        both_running.wait()
        if threading.get_ident() != caller:
            raise MemoryError

    with torch_threads(2), pytest.raises(MemoryError):
        threads.share_out(work, 1001, 10**6)


def work_before_and_after_a_fork():
    with torch_threads(2):
        want = [_work(seed) for seed in range(4)]
    loader = DataLoader(
        range(4), None, collate_fn=_work_in_worker, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    return all(all(map(torch.equal, got, expected)) for got, expected in zip(loader, want, strict=True))


@pytest.mark.slow
def test_workers_forked_after_the_threads_have_started():
    # Once a process has seen a GPU, or even the fake one of torch.export, its forks may not call backward.
    script = "from tests.kernels.test_concurrency import *;" + "threads._openmp = lambda: None;" * (
        not threads._openmp()
    )
    result = run_python("-c", script + "print(work_before_and_after_a_fork())", CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "True\n", result.stderr


def test_calls_from_two_threads(device):
    with torch_threads(2), ThreadPoolExecutor(2) as pool:
        want = [_work(seed, device) for seed in range(12)]
        for got, expected in zip(pool.map(_work, range(12), [device] * 12), want, strict=True):
            assert all(map(torch.equal, got, expected))
