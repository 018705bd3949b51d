"""The resampling kernels against their reference."""

import pytest
import torch

import sonograd
from sonograd._ops.resample import interpolate
from sonograd.transforms import Resample
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_batched_backward, assert_near, torch_threads
from tests.randomized import randomized, st


def _with_gradient(route, signal, *others):
    outputs = route(leaf := signal.detach().requires_grad_(), *others)
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0)).to(outputs)
    return outputs.detach(), torch.autograd.grad(outputs, leaf, weights)[0]


def _assert_matches(signal, kernel, n_in):
    sizes = n_in, len(kernel), -(-signal.shape[1] * len(kernel) // n_in)
    with Recorder() as recorder:
        got = _with_gradient(interpolate, signal, kernel.to(signal.device), *sizes)
    assert recorder.kernels == {"resample_forward", "resample_backward"}
    with sonograd.backend("reference"):
        want = _with_gradient(interpolate, signal.double().cpu(), kernel.double(), *sizes)
    n_terms = kernel.shape[1] * max(len(kernel) / n_in, 1)  # of the longer sum, whose roundings add up like noise
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, 2**-23 * (4 + n_terms**0.5))


@randomized(60)
def test_any_rates_taps_and_shape(route, data):
    n_in, n_out, width = (data.draw(st.integers(1, 5) | st.integers(1, 200)) for _ in range(3))
    signal = torch.randn(data.draw(st.integers(1, 5)), data.draw(st.integers(1, min(40 * n_in, 3000))))
    _assert_matches(0.5 + signal.abs().to(route), 0.5 + torch.rand(n_out, 2 * width), n_in)


@pytest.mark.parametrize("rates", [(44100, 16000), (48000, 16000), (8000, 16000), (16000, 44100), (44100, 16001)])
@pytest.mark.parametrize("length", [1, 600, 441 * 160, 50000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_batch_of_upstream_gradients(rates, length, dtype):
    with sonograd.backend("kernel"):
        assert_batched_backward(Resample(*rates), torch.randn(2, length, dtype=dtype))


@pytest.mark.parametrize("rates", [(44100, 16000), (48000, 16000), (16000, 44100), (44100, 16001), (48000, 100)])
@pytest.mark.parametrize("shape", [(1, 50000), (70, 500)])
def test_real_rates(rates, shape, route):
    module = Resample(*rates)
    _assert_matches(torch.randn(shape).to(route), module.kernel, rates[0] // module.gcd)


@pytest.mark.slow
def test_neither_threads_nor_their_order_nor_neighbours_change_a_bit():
    module, signal, on_cpu, on_host = Resample(44100, 16000), torch.randn(5, 30001), [], []
    with sonograd.backend("kernel"):
        for n_threads, downwards in ((1, False), (5, True)):
            with torch_threads(n_threads):
                on_cpu.append(_with_gradient(module, signal))
            with cuda_on_host(downwards):
                on_host.append(_with_gradient(module, signal))
        assert torch.equal(module(signal[3]), on_cpu[0][0][3])
    assert all(map(torch.equal, *on_cpu))
    assert all(map(torch.equal, *on_host))


def test_a_nan_stays_in_its_row_and_near_its_place(route):
    signal = torch.randn(3, 9000)
    signal[1, 0] = signal[1, -1] = torch.nan
    is_nan = Resample(3, 2).to(route)(signal.to(route)).isnan()
    assert is_nan[1, :6].all()
    assert is_nan[1, -6:].all()
    assert is_nan[1].sum() == is_nan.sum() < 60
