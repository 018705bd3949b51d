"""Normalising peak, RMS and loudness."""

from functools import partial

import pytest
import torch

from sonograd import functional as F
from tests.measures import assert_near

RATE = 8000
METHODS = [
    (partial(F.normalize_peak, target=0.95), lambda x: x.abs().amax((1, 2)), 0.95),
    (partial(F.normalize_rms, target=0.1), lambda x: x.square().mean((1, 2)).sqrt(), 0.1),
    (partial(F.normalize_loudness, sample_rate=RATE, target=-16.0), partial(F.loudness, sample_rate=RATE), -16.0),
]
each_method = pytest.mark.parametrize(("normalize", "measure", "target"), METHODS, ids=["peak", "RMS", "loudness"])


@each_method
def test_each_item_reaches_the_target_with_one_gain(normalize, measure, target):
    x = torch.randn(3, 2, RATE) * torch.tensor([[3.0, 1.0], [0.01, 0.0], [0.2, 0.3]])[..., None]
    y = normalize(x)
    assert_near(measure(y), [target] * 3, 1e-5)
    assert_near(y, x * (y[:, :1, :1] / x[:, :1, :1]), 1e-6)
    assert_near(normalize(x[:, 0])[1], normalize(x[1, 0]), 1e-6)


@each_method
def test_silence_is_left_alone(normalize, measure, target):
    x = torch.stack([torch.zeros(100), torch.full([100], 1e-35), torch.randn(100)]).requires_grad_()
    y = normalize(x)
    assert torch.equal(y[:2], x[:2])
    assert (torch.autograd.grad(y.sum(), x)[0][:2] == 1).all()


@each_method
def test_items_of_many_lengths(normalize, measure, target):
    x, lengths = torch.randn(5, 1, RATE) * torch.linspace(0.1, 1, RATE), [RATE, 4000, 3999, 3200, 900]
    for item, got, length in zip(x, normalize(x, lengths=lengths), lengths, strict=True):
        assert_near(got[:, :length], normalize(item[None, :, :length])[0], 1e-5)


@pytest.mark.parametrize("normalize", [F.normalize_peak, F.normalize_rms])
def test_a_level_whose_square_underflows(normalize):
    x = torch.randn(2, 100)
    assert_near(normalize(1e-24 * x), normalize(x), 1e-6)


def test_a_crop_shorter_than_a_block_gets_the_gain_of_the_whole_clip():
    tone = 0.03 * torch.sin(torch.arange(2 * RATE) * 0.7)
    assert_near(F.normalize_loudness(tone[:800], RATE, -16.0), F.normalize_loudness(tone, RATE, -16.0)[:800], 2e-3)


def test_what_is_below_the_gate_is_silence():
    hiss = 1e-5 * torch.randn(1, 1, RATE)
    assert torch.equal(F.normalize_loudness(hiss, RATE, -16.0), hiss)


@pytest.mark.parametrize("level", [5e-4, 3e-3, 1.0])
@pytest.mark.parametrize("target", [-16.0, -55.0])
def test_blocks_that_the_gain_carries_across_the_gate(level, target):
    x = level * torch.randn(1, 1, 6 * RATE) * torch.logspace(0, -1.5, 6 * RATE)
    assert abs(F.loudness(F.normalize_loudness(x, RATE, target), RATE) - target) < 0.01


def test_decibels_in_a_tensor_are_no_amplitude():
    with pytest.raises(ValueError, match=r"not in decibels, must be above 0, but got -20\.0"):
        F.normalize_rms(torch.ones(5), torch.tensor(-20.0))
