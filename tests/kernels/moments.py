"""Comparing the fused loss with its reference."""

import torch

from sonograd._core.framing import centred
from sonograd._ops.bands import Level
from sonograd._ops.stft import stft
from sonograd._ops.stft_loss import Distances, Pooling, Resolution, stft_loss
from tests.measures import Recorder, assert_near

#: Every term, and a convergence for each row.
EACH_ROW = Pooling(w_sc=0.7)


def resolution(n_fft, hop_length, win_length, device="cpu", squared=True):
    """One whose window has no symmetry and no zeros to hide a fault behind.

    The floors are high enough to catch some bins, and they bound how much the logarithm's gradient magnifies rounding.
    """
    window = 0.5 + torch.rand(win_length, generator=torch.Generator().manual_seed(win_length))
    distances = Distances(0.3 * win_length**0.5, 0.1, squared, win_length % 3 == 0, 1.3, 0.4)
    return Resolution(window.to(device), None, centred(n_fft, hop_length), Level(1.0, 0.01 * win_length), distances)


def smooth_pair(shape, settings):
    """Two noise signals away from the loss's kinks: no magnitude is close to a floor, or to the other signal's."""
    window, floors = settings.window.double().cpu(), (settings.level.floor**0.5, settings.distances.log_floor)
    while True:
        pair = torch.randn(2, *shape)
        x, y = stft(pair.double(), window, None, settings.framing).abs()
        ratios = [x / y, *(level / floor for level in (x, y) for floor in floors)]
        if (torch.stack(ratios) - 1).abs().min() > 1e-5:
            return pair.to(settings.window.device).unbind()


def with_gradients(estimate, target, resolutions, lengths, pooling):
    """The terms, and the gradients of both signals under a fixed random weighting of them."""
    signals = estimate.detach().requires_grad_(), target.detach().requires_grad_()
    result = stft_loss(*signals, lengths, resolutions, pooling)
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).to(result)
    return [result.detach(), *torch.autograd.grad(result, signals, weights)]


def fused(estimate, target, resolutions, lengths=None, pooling=EACH_ROW):
    with Recorder() as recorder:
        results = with_gradients(estimate, target, resolutions, lengths, pooling)
    assert recorder.kernels == {"stft_loss_forward", "stft_loss_backward"}
    return results


def exact(estimate, target, resolutions, lengths=None, pooling=EACH_ROW):
    wide = [
        each._replace(window=each.window.double(), bank=None if each.bank is None else each.bank.double())
        for each in resolutions
    ]
    return with_gradients(estimate.double(), target.double(), wide, lengths, pooling)


def assert_matches_reference(*arguments):
    (got, *got_gradients), (want, *want_gradients) = fused(*arguments), exact(*arguments)
    torch.testing.assert_close(got.double(), want, rtol=1e-5, atol=1e-7)
    for a, b in zip(got_gradients, want_gradients, strict=True):
        assert_near(a, b, 1e-5)
