"""The FIR kernels at any sizes, on each side of every choice that they make."""

import pytest
import torch

import sonograd
from sonograd._core.framing import Framing
from sonograd._ops.fir import fir
from sonograd._ops.strided_fir import strided_fir
from tests.measures import Recorder, assert_near

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies


def _compare(operation, signal, taps, *settings):
    def run(signal, taps):
        result = operation(signal.requires_grad_(), taps.requires_grad_(), *settings)
        weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).to(result)
        return result, *torch.autograd.grad(result, (signal, taps), weights)

    with sonograd.backend("kernel"), Recorder() as recorder:
        got = run(signal, taps)
    assert recorder.kernels
    for a, b in zip(got, run(signal.detach().double(), taps.detach().double()), strict=True):
        torch.testing.assert_close(a.double(), b, rtol=0, atol=1e-5 * max(float(b.detach().abs().max()), 1.0))


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=40)
def test_any_filters_edges_and_lengths(route, data):
    n_taps = data.draw(st.sampled_from([1, 2, 12, 13, 40, 41, 128, 385, 700]))
    length, left = data.draw(st.sampled_from([1, 7, 64, 1536, 1537, 2049, 5000])), data.draw(st.integers(0, n_taps - 1))
    mode, right = data.draw(st.sampled_from(["constant", "replicate"])), n_taps - 1 - left
    lengths = data.draw(st.none() | st.lists(st.integers(0, length), min_size=2, max_size=2))
    if mode == "constant" and lengths is None:
        right = data.draw(st.integers(max(right + 1 - length, -9), n_taps + 9))
    leading = data.draw(st.sampled_from([(), (2, 1), (2,), (2, 2)]))
    signal, taps = torch.randn(2, 2, length), torch.randn(*leading, data.draw(st.integers(1, 3)), n_taps)
    lengths = None if lengths is None else torch.tensor(lengths, device=route)
    _compare(fir, signal.to(route), taps.to(route), lengths, Framing(n_taps, 1, left, right, mode))


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=100)
def test_any_stride(data):
    size, hop = (data.draw(st.sampled_from([1, 2, 3, 8, 25, 48, 49, 300, 4096])) for _ in range(2))
    left, right = data.draw(st.integers(-20, size + 2 * hop)), data.draw(st.integers(-20, size + 2 * hop))
    length = max(size - left - right, 41) + data.draw(st.sampled_from([0, hop - 1, 24 * hop, 130 * hop + 1]))
    taps = torch.randn(data.draw(st.sampled_from([1, 4, 5, 97])), size)
    _compare(strided_fir, torch.randn(2, length), taps, Framing(size, hop, left, right))


@pytest.mark.parametrize(("n_taps", "is_fused"), [(2**14, True), (2**14 + 1, False)])
def test_the_longest_filter_that_the_cpu_takes(n_taps, is_fused):
    x, y = torch.randn(2, 40000), torch.randn(1, n_taps)
    with Recorder() as recorder:
        got = sonograd.functional.fftconvolve(x, y)
    assert bool(recorder.kernels) == is_fused
    assert_near(got, sonograd.functional.fftconvolve(x.double(), y.double()), 1e-6)
