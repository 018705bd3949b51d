"""Unusual calls that have a sensible result in torchaudio or auraloss have the same one here."""

import sys

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import losses
from tests.measures import assert_near
from tests.parity.test_catalog import ORACLE

_generator = torch.Generator().manual_seed(0)
X = 0.1 * torch.randn(2, 3, 400, generator=_generator)
BINS = torch.randn(2, 17, 20, dtype=torch.complex64, generator=_generator)
HANN = torch.hann_window(32)
VTLN = {"vtln_low": 3000.0, "vtln_high": 3200.0}

CALLS = {
    "no window": lambda lib: lib.functional.spectrogram(X, 0, None, 32, 8, 20, 2.0, False),
    "no hop": lambda lib: lib.functional.spectrogram(X, 0, HANN, 32, None, 32, 2.0, False),
    "no win_length": lambda lib: lib.functional.spectrogram(X, 0, HANN, 32, 8, None, None, True),
    "integer window": lambda lib: lib.functional.spectrogram(X, 0, torch.arange(32), 32, 8, 32, 1.0, False),
    "no sizes, inverse": lambda lib: lib.functional.inverse_spectrogram(BINS, None, 0, None, 32, None, None, False),
    "no sizes, centroid": lambda lib: lib.functional.spectral_centroid(X, 8000, 0, None, 32, None, None),
    "no sizes, Griffin-Lim": lambda lib: lib.functional.griffinlim(
        BINS.abs(), None, 32, None, None, 1.0, 1, 0.5, None, False
    ),
    "onesided=None": lambda lib: lib.transforms.Spectrogram(32, onesided=None)(X),
    "negative pad": lambda lib: lib.transforms.Spectrogram(32, pad=-1)(X),
    "negative f_min": lambda lib: lib.functional.melscale_fbanks(65, -100.0, 4000.0, 8, 8000),
    "negative mask": lambda lib: lib.transforms.SpecAugment(-1, 3, 2, -1)(X),
    "endless mask": lambda lib: (torch.manual_seed(0), lib.transforms.TimeMasking(sys.maxsize, p=0.2)(X))[1],
    "integer window_fn": lambda lib: lib.transforms.Spectrogram(32, window_fn=torch.arange)(X),
    "float levels": lambda lib: lib.functional.mu_law_decoding(torch.arange(256), 256.0),
    "endless window": lambda lib: lib.functional.sliding_window_cmn(X.mT, sys.maxsize, 10),
    "endless centred window": lambda lib: lib.transforms.SlidingWindowCmn(sys.maxsize, center=True)(X.mT),
    "infinite window": lambda lib: lib.transforms.SlidingWindowCmn(float("inf"))(X.mT),
    "float lengths": lambda lib: lib.functional.forced_align(
        X[:1], torch.tensor([[1, 2]]), torch.tensor([3.0]), torch.tensor([2.0])
    )[0],
    "complex fade": lambda lib: lib.transforms.Fade(5, 7)(BINS),
    "complex emphasis": lambda lib: lib.functional.preemphasis(BINS),
    "a coeff for each": lambda lib: lib.functional.preemphasis(X, torch.tensor([[0.5], [0.7], [0.9]])),
    "integer kernel": lambda lib: lib.functional.fftconvolve(X, torch.tensor([[[1, 2, 1]]])),
    "integers": lambda lib: lib.functional.convolve(torch.arange(900), torch.arange(300) - 7),
    "integers by the FFT": lambda lib: lib.functional.fftconvolve(torch.arange(9), torch.arange(4)),
    "integer means": lambda lib: lib.functional.frechet_distance(
        *(torch.arange(2), torch.eye(2)), *(X[0, 0, :2], 2 * torch.eye(2))
    ),
    "close VTLN cutoffs": lambda lib: lib.compliance.kaldi.fbank(X[0], vtln_warp=1.2, **VTLN),
    "close VTLN cutoffs, downwards": lambda lib: lib.compliance.kaldi.fbank(X[0], vtln_warp=0.9, **VTLN),
    "any negative channel": lambda lib: lib.compliance.kaldi.fbank(X[0], channel=-2),
    "no hop, loss": lambda lib: lib.losses.STFTLoss(32, None, 32)(X, X.flip(0)),
    "target without channels": lambda lib: lib.losses.STFTLoss(32, 8, 32)(X[:, :1].clone(), X[:, 1].clone()),
    "one target for all": lambda lib: lib.losses.SISDRLoss()(X, X[:1].flip(-1)),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_the_oracles(name):
    got, want = CALLS[name](sonograd), CALLS[name](ORACLE)
    assert got.dtype == want.dtype
    assert_near(got + 0.0, want + 0.0, 1e-4)


@pytest.mark.parametrize(
    ("call", "warning"),
    [
        (lambda lib: lib.transforms.AmplitudeToDB("mag")(X.abs()), "taken for 'magnitude'"),
        (lambda lib: lib.transforms.TimeStretch(None, 17, 1.3)(BINS.abs()), "is real"),
        (lambda lib: lib.functional.resample(X, 3, 2, resampling_method="sinc_interpolation"), "old name"),
    ],
)
def test_a_doubtful_call_has_it_with_a_warning(call, warning):
    with pytest.warns(UserWarning, match=warning):
        got = call(sonograd)
    assert_near(got, call(ORACLE), 1e-4)


def test_the_amount_of_contrast_trains():
    amount = torch.tensor(40.0, requires_grad=True)
    gradients = (
        torch.autograd.grad(each.contrast(X, amount).square().sum(), amount) for each in (F, ORACLE.functional)
    )
    assert_near(*(gradient for (gradient,) in gradients), 1e-4)


def test_a_missing_channel_axis_does_not_pair_each_item_with_all():
    loss = losses.SNRLoss(reduction="none")
    assert torch.equal(loss(X[:, :1], X[:, 1]), loss(X[:, :1], X[:, 1:2]))


@pytest.mark.parametrize(("shape", "other"), [((2, 2, 99), (2, 99)), ((1, 2, 99), (2, 1, 99))])
def test_a_loss_does_not_take_items_for_channels(shape, other):
    with pytest.raises(ValueError, match="same shape"):
        losses.SNRLoss()(torch.ones(shape), torch.ones(other))
