"""Fused Griffin-Lim against its reference. Few iterations, since each magnifies rounding."""

import pytest
import torch

import sonograd
from sonograd.functional import griffinlim
from tests.kernels.calls import step
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_near, torch_threads
from tests.randomized import randomized, st


def _run(magnitude, phase, window, n_fft, hop, length=None):
    leaves = magnitude.detach().requires_grad_(), phase.detach().requires_grad_()
    result = griffinlim(leaves[0], window, n_fft, hop, len(window), 1.0, 2, 0.9, length, False, initial_phase=leaves[1])
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).to(result)
    return result.detach(), *torch.autograd.grad(result, leaves, weights)


def _inputs(n_rows, n_fft, n_frames, win_length, device="cpu"):
    magnitude, phase = torch.rand(2, n_rows, n_fft // 2 + 1, n_frames).to(device)
    return 0.1 + magnitude, 7 * phase, 0.5 + torch.rand(win_length).to(device)


def _assert_matches(tensors, *settings):
    with Recorder() as recorder:
        got = _run(*tensors, *settings)
    assert recorder.kernels == {"istft_forward", "istft_backward", "griffin_lim_forward", "griffin_lim_backward"}
    for a, b, tolerance in zip(got, _run(*(x.double() for x in tensors), *settings), (2e-5, 2e-3, 2e-3), strict=True):
        assert_near(a, b, tolerance)


@pytest.mark.parametrize("n_fft", [32, 50, 400, 1024, 1920])
def test_sizes(n_fft, route):
    _assert_matches(_inputs(2, n_fft, 37, n_fft - 3, route), n_fft, n_fft // 4)


@randomized(60)
def test_any_hop_window_and_length(route, data):
    win_length, n_frames = data.draw(st.integers(8, 32)), data.draw(st.integers(8, 60))
    hop = data.draw(st.integers(3, win_length))
    length = (n_frames - 1) * hop + data.draw(st.integers(-3, hop + 3))
    _assert_matches(_inputs(data.draw(st.integers(1, 3)), 32, n_frames, win_length, route), 32, hop, length)


def test_very_quiet_input_keeps_its_phases(route):
    magnitude, phase, window = _inputs(1, 32, 20, 32, route)
    assert_near(
        2.0**80 * _run(2.0**-80 * magnitude, phase, window, 32, 8)[0], _run(magnitude, phase, window, 32, 8)[0], 1e-6
    )


@pytest.mark.slow
def test_neither_threads_nor_their_order_change_a_bit():
    tensors, on_cpu, on_host = _inputs(3, 400, 101, 399), [], []
    for n_threads, downwards in ((1, False), (5, True)):
        with sonograd.backend("kernel"), torch_threads(n_threads):
            on_cpu.append(_run(*tensors, 400, 100))
        with sonograd.backend("kernel"), cuda_on_host(downwards):
            on_host.append(_run(*tensors, 400, 100))
    assert all(map(torch.equal, *on_cpu))
    assert all(map(torch.equal, *on_host))


def test_the_iterations_before_grad_iterations_are_fused_too(route):
    module = sonograd.transforms.GriffinLim(32, n_iter=4, rand_init=False, grad_iterations=1).to(route)
    power = 1 + torch.rand(2, 17, 20).to(route)
    with Recorder() as recorder:
        got = step(module, power)
    assert (recorder.names.count("griffin_lim_forward"), recorder.names.count("griffin_lim_backward")) == (2, 1)
    for a, b in zip(got, step(module, power.double()), strict=True):
        assert_near(a, b, 1e-3)
