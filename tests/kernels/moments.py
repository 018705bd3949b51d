"""Comparing the fused moments with their reference."""

import torch

from sonograd._kernels.stft_loss import moments
from sonograd._kernels.stft_loss.reference import Resolution, moments_reference
from tests.measures import Recorder, assert_near


def resolution(n_fft, hop_length, win_length, device="cpu", squared=True):
    """One whose window has no symmetry and no zeros to hide a fault behind.

    The floors are high enough to catch some bins, and they bound how much the logarithm's gradient magnifies rounding.
    """
    window = 0.5 + torch.rand(win_length, generator=torch.Generator().manual_seed(win_length))
    return Resolution(n_fft, hop_length, window.to(device), 0.01 * win_length, squared, 0.3 * win_length**0.5, 0.1)


def with_gradients(function, estimate, target, resolutions, lengths):
    """The moments, and the gradients of both signals under a fixed random weighting of them."""
    signals = estimate.detach().requires_grad_(), target.detach().requires_grad_()
    result = function(*signals, resolutions, lengths)
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).to(result)
    return [result.detach(), *torch.autograd.grad(result, signals, weights)]


def fused(estimate, target, resolutions, lengths=None):
    with Recorder() as recorder:
        results = with_gradients(moments, estimate, target, resolutions, lengths)
    assert recorder.kernels == {"stft_loss_forward", "stft_loss_backward"}
    return results


def exact(estimate, target, resolutions, lengths=None):
    wide = [each._replace(window=each.window.double()) for each in resolutions]
    return with_gradients(moments_reference, estimate.double(), target.double(), wide, lengths)


def assert_matches_reference(estimate, target, resolutions, lengths=None):
    (got, *got_gradients), (want, *want_gradients) = (f(estimate, target, resolutions, lengths) for f in (fused, exact))
    torch.testing.assert_close(got.double(), want, rtol=1e-5, atol=1e-7)
    for a, b in zip(got_gradients, want_gradients, strict=True):
        assert_near(a, b, 1e-5)
