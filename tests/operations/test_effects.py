"""Effects, noise, speed and pitch at realistic settings."""

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import transforms as T
from tests.measures import Recorder, assert_near

torchaudio = pytest.importorskip("torchaudio")

ROUTES = pytest.mark.parametrize("backend", ["kernel", "reference"])
SWEEPS = [
    ("flanger", {}),
    ("flanger", {"regen": 95.0, "speed": 10.0, "phase": 60.0}),
    ("flanger", {"delay": 20.0, "depth": 10.0, "regen": -70.0, "speed": 7.0, "interpolation": "quadratic"}),
    ("flanger", {"depth": 0.0, "regen": 50.0, "modulation": "triangular", "width": 100.0}),
    ("phaser", {"mod_speed": 2.0}),
    ("phaser", {"mod_speed": 10.0, "delay_ms": 5.0, "decay": 0.99, "gain_in": 0.1, "sinusoidal": False}),
    ("phaser", {"delay_ms": 0.1}),
]


def _tone(hz, rate, length):
    return 0.5 * torch.sin(2 * torch.pi * hz / rate * torch.arange(length, dtype=torch.float64)).float()


@pytest.mark.parametrize(("name", "options"), SWEEPS)
def test_sweeps_agree_with_torchaudio_and_have_their_transpose_for_a_gradient(name, options, device):
    x, upstream = 0.02 * torch.randn(2, 2, 3, 1100, dtype=torch.float64)
    want = getattr(torchaudio.functional, name)(x, 8000, **options)
    for backend in ("kernel", "reference"):
        with sonograd.backend(backend):
            got = getattr(F, name)(leaf := x.to(device, copy=True).requires_grad_(), 8000, **options)
        assert_near(got, want, 2e-5 if name == "flanger" else 1e-13)  # their flanger's delays are float32
        (gradient,) = torch.autograd.grad(got, leaf, upstream.to(device))
        assert_near((gradient.cpu() * x).sum(), (got.cpu() * upstream).sum(), 1e-11)


@ROUTES
@pytest.mark.parametrize(("name", "options"), [SWEEPS[1], SWEEPS[4]])
def test_sweeps_do_not_step_sample_by_sample(name, options, backend):
    x = torch.randn(1, 12800, requires_grad=True)
    with sonograd.backend(backend), Recorder() as recorder:
        getattr(F, name)(x, 44100, **options).sum().backward()
    assert len(recorder.names) < 12800


@pytest.mark.parametrize("density", ["TPDF", "RPDF", "GPDF"])
@pytest.mark.parametrize("shape", [(3, 500), (2, 2, 400)])
def test_dither_makes_torchaudios_draws(density, shape):
    x, results = 0.3 * torch.randn(shape, dtype=torch.float64), []
    for library in (F, torchaudio.functional):
        torch.manual_seed(3)
        results.append((library.dither(x.clone(), density), torch.rand(1)))
    assert all(map(torch.equal, *results))


def test_dither_of_one_channel():
    x = _tone(440, 8000, 99)
    assert (F.dither(x, "GPDF") - x).abs().max() < 5 / 2**15


@pytest.mark.parametrize("level", [1.0, 1e-6, 1e-21, 1e-24, 1e24])
def test_noise_is_added_at_the_ratio_asked_for_whatever_the_padding_holds(level):
    clean, noise, lengths = level * torch.randn(3, 900), torch.randn(1, 900), torch.tensor([900, 500, 20])
    clean[1, 500:] = torch.nan
    added = (F.add_noise(clean, noise, torch.tensor([20, 3, -5]), lengths) - clean).double()
    for i, snr in enumerate([20, 3, -5]):
        ratio = clean[i, : lengths[i]].double().norm() / added[i, : lengths[i]].norm()
        assert float(20 * ratio.log10()) == pytest.approx(snr, abs=1e-4)


def test_noise_has_its_ratio_on_a_long_clip():
    clean, noise = torch.randn(2, 10_000_000)
    added = (F.add_noise(clean, noise, torch.tensor(0.0)) - clean).double()
    assert float(added.norm() / clean.double().norm()) == pytest.approx(1, abs=1e-6)


def test_silent_noise_adds_nothing():
    x = torch.randn(99)
    assert torch.equal(F.add_noise(x, torch.zeros(99), torch.tensor(10.0)), x)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float64], ids=str)
def test_speed_gives_exact_lengths(dtype):
    lengths = torch.tensor([0, 1, 180697, 2**24 + 1])
    got = T.Speed(16000, 44100 / 16000)(torch.zeros(9), lengths.to(dtype))[1]
    assert got.dtype == dtype
    assert got.tolist() == [-(-length * 160 // 441) for length in lengths.tolist()]


def test_speed_rounds_fractional_lengths_once():
    assert F.speed(torch.zeros(9), 16000, 0.9, torch.tensor([1.0, 0.55]))[1].tolist() == [2, 1]


def test_speed_compiles_for_any_length_with_its_rates_as_constants():
    torch.compiler.reset()
    compiled = torch.compile(F.speed, dynamic=True, fullgraph=True, backend="aot_eager")
    for x in (torch.randn(2, 400), torch.randn(2, 301)):
        assert_near(compiled(x, 16000, 1.1)[0], F.speed(x, 16000, 1.1)[0], 1e-6)


def test_speed_perturbation_draws_every_factor():
    module = T.SpeedPerturbation(16000, [0.8, 1.0, 1.25])
    results = [module(torch.zeros(100), torch.tensor(100)) for _ in range(40)]
    assert {(len(waveform), int(length)) for waveform, length in results} == {(125, 125), (100, 100), (80, 80)}


@pytest.mark.parametrize("n_steps", [-12, -0.5, 0, 1, 4, 7])
def test_pitch_shift_moves_a_tone_and_takes_megabytes(n_steps):
    x = _tone(1000, 44100, 44100)
    with Recorder() as recorder:
        module = T.PitchShift(44100, n_steps)
        y = module(x)
    assert recorder.largest < 2e7
    assert not list(module.parameters())
    assert abs(torch.fft.rfft(y).abs().argmax() - 1000 * 2 ** (n_steps / 12)) <= 1
    assert_near(F.pitch_shift(x, 44100, n_steps), y, 1e-3)


@pytest.mark.parametrize("n_steps", [-12, 0, 3])
def test_pitch_shift_agrees_with_torchaudio_and_loads_its_checkpoints(n_steps):
    x = 0.1 * torch.randn(2, 1001, dtype=torch.float64)
    ours, theirs = (library.PitchShift(1000, n_steps, n_fft=64).double() for library in (T, torchaudio.transforms))
    ours.load_state_dict(theirs.state_dict())  # before its first call, their kernel has no values
    assert_near(F.pitch_shift(x, 1000, n_steps), torchaudio.functional.pitch_shift(x, 1000, n_steps), 1e-5)
    theirs.window = ours.window
    assert_near(ours(x), theirs(x), 1e-5)
    assert all(getattr(ours, name) == value for name, value in vars(theirs).items() if not name.startswith("_"))

    assert ours.state_dict().keys() == theirs.state_dict().keys()
    ours.load_state_dict(theirs.state_dict())
    assert all(table.dim() <= 2 for table in ours.buffers())
    assert_near(ours(x), theirs(x), 1e-5)
