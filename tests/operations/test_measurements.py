"""Loudness, pitch and distances."""

import numpy as np
import pytest
import torch

from sonograd import functional as F
from tests.measures import assert_near
from tests.signals import SAMPLE_RATE, speech


def _tone(hz, rate, seconds):
    return torch.sin(2 * torch.pi * hz / rate * torch.arange(int(seconds * rate), dtype=torch.float64)).float()


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
@pytest.mark.parametrize("kind", ["full-scale treble", "bass", "gated", "surround", "beyond full scale"])
def test_loudness_agrees_with_pyloudnorm(kind, rate, device):
    meter = pytest.importorskip("pyloudnorm").Meter(rate)
    noise = 0.1 * torch.randn(5, 3 * rate)
    x = {
        "full-scale treble": _tone(0.4 * rate, rate, 3)[None],
        "bass": _tone(30, rate, 3)[None],
        "gated": noise[:2] * torch.tensor([1, 0.1, 1e-4]).repeat_interleave(rate),
        "surround": noise * torch.arange(1, 6)[:, None],
        "beyond full scale": 100 * noise[:1],
    }[kind]
    assert float(F.loudness(x.to(device), rate)) == pytest.approx(
        meter.integrated_loudness(x.double().numpy().T), abs=0.01
    )


@pytest.mark.parametrize("level", [0.0, 1e-24, 1e-4])
def test_loudness_below_the_gate(level):
    x = (level * torch.randn(2, 16000)).requires_grad_()
    value = F.loudness(x, 16000)
    assert value == -70
    assert not torch.autograd.grad(value, x)[0].any()


@pytest.mark.parametrize("options", [{}, {"win_length": 5, "freq_low": 60, "freq_high": 800, "frame_time": 0.025}])
def test_pitch_of_speech_is_torchaudios(options):
    oracle, x = pytest.importorskip("torchaudio").functional, speech().double()
    assert_near(
        F.detect_pitch_frequency(x, SAMPLE_RATE, **options),
        oracle.detect_pitch_frequency(x, SAMPLE_RATE, **options),
        1e-7,
    )


def test_pitch_with_a_narrow_range_no_smoothing_and_a_nan():
    x = _tone(125, 8000, 0.1)
    x[-1] = torch.nan
    pitch = F.detect_pitch_frequency(x, 8000, frame_time=0.008, win_length=1, freq_low=100, freq_high=150)
    assert pitch[:10].tolist() == [125] * 10
    assert pitch[-1].isnan()


@pytest.mark.parametrize(
    ("a", "b", "distance"),
    [
        ("", "", 0),
        ("", "abc", 3),
        ("kitten", "sitting", 3),
        ([[1], [2]], [[2]], 1),
        (torch.tensor([1, 2, 3]), np.array([1, 3]), 1),
    ],
)
def test_edit_distance(a, b, distance):
    assert F.edit_distance(a, b) == F.edit_distance(b, a) == distance


@pytest.mark.parametrize("n_examples", [5, 200])
def test_frechet_distance_of_embeddings_of_any_rank(n_examples, device):
    x, y = torch.randn(2, n_examples, 24, dtype=torch.float64, device=device).requires_grad_()
    got = F.frechet_distance(x.mean(0), x.T.cov(), y.mean(0), y.T.cov())
    # The eigenvalues of the product are the squared singular values of the centred examples' products.
    a, b = ((each - each.mean(0)) / (n_examples - 1) ** 0.5 for each in (x, y))
    want = (
        (x.mean(0) - y.mean(0)).square().sum()
        + a.square().sum()
        + b.square().sum()
        - 2 * torch.linalg.svdvals(a @ b.T).sum()
    )
    assert_near(got, want, 1e-8)
    assert_near(torch.autograd.grad(got, x)[0], torch.autograd.grad(want, x)[0], 1e-6)


def test_frechet_gradient_where_eigenvalues_repeat():
    sigma = (4 * torch.eye(3)).requires_grad_()
    F.frechet_distance(torch.zeros(3), sigma, torch.zeros(3), torch.eye(3)).backward()
    assert_near(sigma.grad, torch.eye(3) / 2, 1e-6)


def test_loudness_leaves_out_the_subwoofer_of_5_1():
    six = torch.randn(2, 6, 8000) * torch.tensor([0.1, 0.2, 0.05, 0.9, 0.3, 0.01])[:, None]
    assert torch.equal(F.loudness(six, 16000), F.loudness(six[:, [0, 1, 2, 4, 5]], 16000))


@pytest.mark.parametrize(("sample_rate", "reading"), [(48000, -3.05), (8000, -3.19)])
def test_loudness_reads_the_calibration_tone_as_the_manual_says(sample_rate, reading):
    tone = torch.sin(2 * torch.pi * 997 / sample_rate * torch.arange(5 * sample_rate, dtype=torch.float64))
    assert float(F.loudness(tone[None], sample_rate)) == pytest.approx(reading, abs=0.005)
