"""Mu-law, fades and the voice detector."""

import math

import pytest
import torch

from sonograd import functional, transforms
from sonograd._core.convolution import linear_recurrence
from sonograd.functional._voicing import Meter, _track_noise
from sonograd.testing import assert_grad
from tests.measures import Recorder, assert_near
from tests.signals import speech


@pytest.mark.parametrize("n_codes", [2, 255, 256, 65536])
def test_every_code_survives_a_round_trip(n_codes):
    codes = torch.arange(n_codes)
    assert torch.equal(functional.mu_law_encoding(functional.mu_law_decoding(codes, n_codes), n_codes), codes)


def test_codes_stay_in_range():
    samples = torch.tensor([-torch.inf, -1.2, 1.2, torch.inf, torch.nan])
    assert transforms.MuLawEncoding()(samples).tolist() == [0, 0, 255, 255, 128]


def test_straight_through_gives_the_codes_with_the_companders_slope():
    x = torch.tensor([-1.5, -0.7, -1e-24, 0.0, 0.01, 0.9], dtype=torch.float64, requires_grad=True)
    codes = transforms.MuLawEncoding(straight_through=True)(x)
    assert torch.equal(codes, transforms.MuLawEncoding()(x).double())
    (slope,) = torch.autograd.grad(codes.sum(), x, create_graph=True)
    want = 127.5 * 255 / math.log(256) / (1 + 255 * x.abs()) * (x.abs() < 1)
    assert_near(slope, want, 1e-14)
    assert_near(*(torch.autograd.grad(each[[1, 4, 5]].sum(), x)[0] for each in (slope, want)), 1e-14)


def test_decoding_has_its_slope_at_silence():
    code = torch.tensor(127.5, requires_grad=True)
    assert_near(torch.autograd.grad(transforms.MuLawDecoding()(code), code)[0], 2 * math.log(256) / 255**2, 1e-6)


@pytest.mark.parametrize("shape", ["linear", "exponential", "logarithmic", "quarter_sine", "half_sine"])
def test_a_fade_runs_from_silence_to_full_and_back(shape):
    gains = transforms.Fade(20, 20, shape)(torch.ones(50, dtype=torch.float64))
    assert gains[0] == 0
    assert (gains[19:31] == 1).all()
    assert (gains[:20].diff() >= 0).all()
    assert_near(gains.flip(0), gains, 1e-15)


@pytest.mark.parametrize("length", [1, 2, 7, 64])
def test_the_scan_is_the_recurrence(length):
    (kept, added), y = torch.rand(2, length, 3, dtype=torch.float64), torch.ones(3)
    got = linear_recurrence(kept, added, y)
    assert_near(got, torch.stack([y := a * y + b for a, b in zip(kept, added, strict=True)]), 1e-14)


@pytest.mark.parametrize(("rising", "falling"), [(0.6, 0.007), (0.1, 0.95), (0.99, 0.5)])
def test_the_noise_estimate_is_its_recurrence(rising, falling):
    power, noise, want = torch.rand(300, 1, 20, dtype=torch.float64) ** 4, torch.ones(1, 20, dtype=torch.float64), []
    meter = Meter(0, (0, 0), (0, 0), 0, 0.0, rising, falling, 0.0)
    got = _track_noise(power, noise, torch.zeros(300, 1, 1, dtype=torch.bool), meter)
    for frame in power:
        noise = torch.where(frame > noise, frame.lerp(noise, rising), frame.lerp(noise, falling))
        want.append(noise)
    assert_near(got, torch.stack(want), 1e-6)


def test_vad_cuts_at_the_voice_and_passes_gradients_from_there(device):
    waveform = torch.cat([torch.zeros(66150), speech()[0, 0]]).to(device).requires_grad_()
    kept = transforms.Vad(22050)(waveform)
    assert 22050 <= len(kept) <= 22050 + 0.2 * 22050
    kept.sum().backward()
    assert torch.equal(waveform.grad.cpu() == 1, torch.arange(88200) >= 88200 - len(kept))


@pytest.mark.parametrize(("shape", "kept"), [((2, 8000), 800), ((2, 80), 80), ((0, 8000), 800), ((0,), 0)])
def test_vad_without_a_voice_keeps_only_its_lead(shape, kept):
    assert functional.vad(torch.zeros(shape), 8000, pre_trigger_time=0.1).shape == (*shape[:-1], kept)


def test_vad_warns_of_a_batch():
    with pytest.warns(UserWarning, match="as channels"):
        assert functional.vad(torch.zeros(2, 1, 8000), 8000).shape == (2, 1, 0)


def test_vad_measures_in_bulk():
    def count(seconds):
        with Recorder() as recorder:
            functional.vad(0.1 * torch.randn(1000 * seconds), 1000, trigger_level=30.0)
        return len(recorder.names)

    assert count(400) - count(200) < 2 * 200 * 20  # fewer than two operations for each further frame


@pytest.mark.parametrize("gain_type", ["amplitude", "power", "db"])
def test_a_gain_can_be_trained(gain_type):
    module = transforms.Vol(torch.nn.Parameter(torch.tensor(0.5)), gain_type)
    assert list(module.state_dict()) == ["gain"]
    inputs = torch.rand(5) - 0.5, module.gain
    assert_grad(
        lambda x, gain: (torch.func.functional_call(module, {"gain": gain}, x), functional.gain(x, gain)), inputs
    )
