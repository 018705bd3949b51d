"""More rows than the second axis of a CUDA grid may have, and more elements than 32 bits can count."""

import mmap

import pytest
import torch

import sonograd
from tests.kernels.calls import CALLS, step
from tests.kernels.host import cuda_on_host
from tests.measures import assert_near

#: The last row begins beyond both limits.
HUGE = (2**16 + 1, 2**15 + 1)


@pytest.fixture(autouse=True)
def _kernel():
    with sonograd.backend("kernel"):
        yield


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_many_rows(name, device):
    call, x = CALLS[name](device), torch.randn(70000, 100, device=device)
    got = step(call, x)
    with sonograd.backend("reference"):
        want = step(call, x.double())
    assert_near(got[0], want[0], 1e-4)
    assert_near(got[1][-9:], want[1][-9:], 1e-3)


def _silence_then_noise():
    """Memory that was never written takes no room."""
    memory = mmap.mmap(-1, 4 * HUGE[0] * HUGE[1], mmap.MAP_PRIVATE)
    x = torch.frombuffer(memory, dtype=torch.float32).view(HUGE)
    x[-1].normal_()
    return x


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_blocks"), [("mel", 40), ("second order", 1), ("resampling", 40)])
def test_the_last_blocks_of_a_huge_batch_on_the_host(name, n_blocks):
    call, x = CALLS[name]("cpu"), _silence_then_noise()
    with cuda_on_host(last_blocks=n_blocks):
        got = call(x)[-1]
    assert_near(got, call(x[-1:])[0], 1e-5)


def test_a_huge_batch_on_the_cpu():
    mel, x = (
        sonograd.transforms.MelSpectrogram(n_fft=64, hop_length=20000, n_mels=4, center=False),
        _silence_then_noise(),
    )
    assert torch.equal(mel(x)[-1], mel(x[-1]))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["mel", "Kaldi", "second order", "fifth order", "resampling"])
def test_a_huge_batch_on_a_gpu(name):
    if torch.cuda.mem_get_info()[0] < 48e9:
        pytest.skip("needs 48 GB of GPU memory")
    call, x = CALLS[name]("cuda"), torch.randn(HUGE, device="cuda")
    for got, want in zip(step(call, x), step(call, x[-1:]), strict=True):
        assert_near(got[-1:], want, 1e-4)
