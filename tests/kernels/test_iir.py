"""The recursive filter's kernels against their reference, and against SciPy where both could drift."""

import numpy as np
import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd.functional._filters import run_filter
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_batched_backward, assert_near, saved_for_backward
from tests.randomized import randomized, st


def _with_gradients(*inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    outputs = run_filter(*leaves)
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0)).to(outputs)
    return outputs.detach(), *torch.autograd.grad(outputs, leaves, weights)


def _filters(n_filters, order):
    """Stable ones: the feedback's weights add up to less than 1."""
    b, a = torch.randn(2, n_filters, order + 1, dtype=torch.float64)
    a[:, 0] = 1.01 * a[:, 1:].abs().sum(1)
    return b, a


@randomized(40)
def test_any_shape_order_and_dtype(route, data):
    dtype, order = data.draw(st.sampled_from([torch.float32, torch.float64])), data.draw(st.sampled_from([1, 2, 5]))
    length = data.draw(st.integers(2, 40) | st.sampled_from([2047, 2048, 2049, 4096]) | st.integers(2, 9000))
    signal = torch.randn(data.draw(st.integers(1, 3)), data.draw(st.integers(1, 2)), length, dtype=dtype)
    inputs = [x.to(route) for x in (signal, *_filters(signal.shape[1], order))]
    with Recorder() as recorder:
        got = _with_gradients(*inputs)
    assert recorder.kernels == {"iir_forward", "iir_backward"}
    with sonograd.backend("reference"):
        want = _with_gradients(*inputs)
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, 2e-6 if dtype == torch.float32 else 1e-12)


@pytest.mark.parametrize("order", [2, 5, 200])
@pytest.mark.parametrize("length", [1, 2, 16, 256, 600, 1024])
def test_a_fixed_filter_takes_a_batch_of_upstream_gradients(order, length):
    b, a = _filters(2, order)
    with sonograd.backend("kernel"):
        assert_batched_backward(lambda signal: run_filter(signal, b, a), torch.randn(3, 2, length))


@pytest.mark.parametrize(
    "poles",
    [(1, 0), (1 - 2**-12, 1 - 2**-12), (2**-12 - 1, 2**-12 - 1), (1j, -1j), (1 + 2**-12, 0.5), (0, 0)],
    ids=["integrator", "double", "double at Nyquist", "oscillator", "growing", "none"],
)
@pytest.mark.parametrize("n_rows", [1, 30])
def test_a_state_that_lasts_through_every_part_and_tile(poles, n_rows, route, monkeypatch):
    scipy = pytest.importorskip("scipy.signal")
    monkeypatch.setattr("sonograd._runtime.cuda.sharing._ENOUGH_BLOCKS", 150)  # rows then have parts of several tiles
    x = torch.randn(n_rows, 280000 if n_rows == 1 else 23000, dtype=torch.float64)
    b, a = np.array([1.0, 0.5, 0.25]), np.poly(poles).real
    got = F.lfilter(x.to(route), torch.tensor(a, device=route), torch.tensor(b, device=route), clamp=False)
    assert_near(got, scipy.lfilter(b.astype(np.longdouble), a, x.numpy()).astype(np.float64), 1e-9)


@pytest.mark.parametrize("order", [2, 5])
def test_a_nan_reaches_what_follows_it_and_nothing_else(order, route):
    signal = torch.randn(2, 1, 7000)
    signal[1, 0, 3001] = torch.nan
    outputs = run_filter(*(x.to(route) for x in (signal, *_filters(1, order))))
    assert torch.equal(outputs.isnan().cpu(), signal.isnan().cumsum(-1) > 0)


@pytest.mark.parametrize("order", [2, 5])
def test_a_fixed_filter_keeps_no_waveform(order, route):
    leaf, (b, a) = torch.randn(2, 1, 3000).to(route).requires_grad_(), (x.to(route) for x in _filters(1, order))

    def derivatives():
        signal = leaf.clone()
        with saved_for_backward() as sizes:
            outputs = run_filter(signal, b, a)
        loss = signal.add_(outputs.mul_(2)).square().sum()
        (first,) = torch.autograd.grad(loss, leaf, retain_graph=True)
        (again,) = torch.autograd.grad(loss, leaf, create_graph=True)
        return sum(sizes), first, again, *torch.autograd.grad(again.square().sum(), leaf)

    n_bytes, *got = derivatives()
    assert n_bytes == b.nbytes + a.nbytes
    with sonograd.backend("reference"):
        for found, wanted in zip(got, derivatives()[1:], strict=True):
            assert_near(found, wanted, 2e-6)


@pytest.mark.parametrize("order", [2, 5])
@pytest.mark.slow
def test_the_order_of_threads_changes_no_bit(order):
    inputs, results = (torch.randn(2, 2, 7000), *_filters(2, order)), []
    for downwards in (False, True):
        with sonograd.backend("kernel"), cuda_on_host(downwards):
            results.append(_with_gradients(*inputs))
    assert all(map(torch.equal, *results))
