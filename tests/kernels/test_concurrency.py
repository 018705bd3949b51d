"""Kernels in forked workers, and from several threads at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import sonograd
from tests.kernels.moments import fused, resolution
from tests.measures import torch_threads


def _work(seed, device="cpu"):
    signals = torch.randn(2, 3, 12001, generator=torch.Generator().manual_seed(seed)).to(device)
    with sonograd.backend("kernel"):
        return fused(*signals, [resolution(256, 50, 240, device)])


def _work_in_worker(seed):
    # Only sonograd is to use threads: PyTorch's own do not survive a fork.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: 2)
        return _work(seed)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_workers_forked_after_the_pool_has_started():
    with torch_threads(2):
        want = [_work(seed) for seed in range(4)]
    loader = DataLoader(
        range(4), None, collate_fn=_work_in_worker, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    for got, expected in zip(loader, want, strict=True):
        assert all(map(torch.equal, got, expected))


def test_calls_from_two_threads(device):
    with torch_threads(2), ThreadPoolExecutor(2) as pool:
        want = [_work(seed, device) for seed in range(12)]
        for got, expected in zip(pool.map(_work, range(12), [device] * 12), want, strict=True):
            assert all(map(torch.equal, got, expected))
