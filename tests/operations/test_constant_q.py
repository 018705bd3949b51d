"""The constant-Q transform against its definition, librosa and nnAudio; chroma, the loss and BigVGAN's front end."""

import math

import numpy as np
import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import losses, presets
from sonograd import transforms as T
from sonograd.streaming import Stream
from tests.measures import assert_near, error, saved_for_backward
from tests.signals import SAMPLE_RATE, speech

C1 = 32.70319566257483


def definition(x, sample_rate=22050, hop_length=512, f_min=C1, n_bins=84, bins_per_octave=12, gamma=0.0):
    """Bin by bin at the clip's own rate, in float64."""
    ratio, bins = 2 ** (2 / bins_per_octave), []
    for k in range(n_bins):
        hz = f_min * 2 ** (k / bins_per_octave)
        size = sample_rate / ((ratio - 1) / (ratio + 1) * hz + gamma)
        steps = torch.arange(-int(size / 2), int(size / 2) + 1, dtype=torch.float64)
        window = (math.pi * steps / size).cos().square()
        atom = torch.polar(math.sqrt(size) / window.sum() * window, -math.tau * hz / sample_rate * steps)
        frames = torch.nn.functional.pad(x.double(), (len(steps) // 2, len(steps) // 2 + 1))
        bins.append(torch.view_as_complex(frames.unfold(-1, len(steps), hop_length) @ torch.view_as_real(atom)))
    return torch.stack(bins, -2)


def chord(length=22050):
    seconds = torch.arange(length) / 22050
    return sum(torch.sin(math.tau * hz * seconds) for hz in (65.4, 164.8, 392.0, 1046.5, 3136.0)) * (-2 * seconds).exp()


SETTINGS = {
    "default": {},
    "odd hop": {"hop_length": 441},
    "prime hop": {"hop_length": 97, "f_min": 55.0},
    "hop of 1": {"sample_rate": 2000, "hop_length": 1, "n_bins": 48, "f_min": 60.0},
    "hop of 3": {"sample_rate": 4000, "hop_length": 3, "n_bins": 60, "f_min": 55.0},
    "hop beyond the clip": {"hop_length": 10007},
    "up to Nyquist": {"f_min": 11025 / 256, "n_bins": 97},
    "only low bins": {"sample_rate": 48000, "n_bins": 20},
    "fine": {"bins_per_octave": 48, "n_bins": 300, "f_min": 110.0},
    "coarse": {"bins_per_octave": 1, "n_bins": 9},
    "variable Q": {"gamma": 10.0},
    "nearly constant bandwidth": {"gamma": 300.0},
}


@pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("length", [1, 300, 6000])
@pytest.mark.parametrize("backend", ["kernel", "reference"])
def test_every_bin_follows_the_definition(options, length, backend):
    x = torch.randn(4, length)
    with sonograd.backend(backend):
        got = F.cqt(x, **options, power=None)
    want = definition(x, **options)
    assert got.shape == want.shape
    assert ((got - want).norm(dim=(0, 2)) / want.norm(dim=(0, 2))).max() < 1e-3


@pytest.mark.parametrize("x", [chord(), speech()[0, 0]], ids=["chord", "speech"])
def test_so_does_the_gradient(x):
    x = x.clone().requires_grad_()
    got, want = T.CQT(hop_length=441, power=2.0)(x), definition(x, hop_length=441).abs().square()
    assert (got - want).abs().max() < 1e-3 * want.max()
    assert_near(*(torch.autograd.grad(each.sum(), x)[0] for each in (got, want)), 1e-3)


@pytest.mark.parametrize("hop", [512, 441, 333])
def test_an_impulse_peaks_in_one_frame_and_falls_smoothly_over_the_octaves(hop):
    x = torch.zeros(40 * hop)
    x[20 * hop] = 1
    bins = T.CQT(hop_length=hop)(x)
    assert bins.argmax(1).tolist() == [20] * 84
    # The peak is 2 / sqrt(N), and N halves with each octave.
    torch.testing.assert_close(bins[1:, 20] / bins[:-1, 20], torch.full((83,), 2 ** (1 / 24)), rtol=1e-3, atol=0)


def test_a_tone_has_librosas_level():
    tone = torch.cos(math.tau * 440 / 22050 * torch.arange(22050, dtype=torch.float64))
    size = 22050 / (440 * (2 ** (1 / 6) - 1) / (2 ** (1 / 6) + 1))
    assert F.cqt(tone)[45, 20] == pytest.approx(math.sqrt(size) / 2, rel=1e-3)


@pytest.mark.parametrize("gamma", [0.0, 10.0])
def test_librosa_is_as_near_as_it_is_to_the_definition(gamma):
    theirs = pytest.importorskip("librosa").vqt(chord().numpy(), gamma=gamma, sparsity=0.0)
    ours, exact = F.cqt(chord(), gamma=gamma, power=None), definition(chord(), gamma=gamma)
    assert error(ours, theirs) == pytest.approx(error(exact, theirs), abs=1e-4)
    assert_near(ours.abs(), np.abs(theirs), 3e-2)


def test_nnaudio_is_near_and_fails_on_silence():
    theirs = pytest.importorskip("nnAudio.features").CQT1992v2(fmin=C1, pad_mode="constant", verbose=False)
    assert_near(T.CQT()(chord()[None]), theirs(chord()[None]), 3e-2)
    silence = torch.zeros(1, 22050, requires_grad=True)
    assert torch.autograd.grad(theirs(silence).sum(), silence)[0].isnan().any()
    assert not torch.autograd.grad(T.CQT()(silence).sum(), silence)[0].any()


def test_the_most_bins_that_the_message_names_do_fit():
    with pytest.raises(ValueError, match="n_bins must be at most 101 "):
        T.CQT(n_bins=102)
    assert T.CQT(n_bins=101)(torch.zeros(9)).shape == (101, 1)


@pytest.mark.parametrize("backend", ["kernel", "reference"])
def test_less_than_the_input_is_saved(backend):
    x, cqt = torch.randn(4, 110250, requires_grad=True), T.CQT()
    with sonograd.backend(backend), saved_for_backward() as saved:
        cqt(x)
    assert sum(saved) < x.nbytes


def test_a_setting_that_the_filters_follow_from_cannot_be_changed():
    with pytest.raises(AttributeError):
        T.CQT().hop_length = 256


@pytest.mark.parametrize(
    "make", [lambda: T.CQT(hop_length=441, power=None), T.ChromaCQT, lambda: presets.bigvgan_cqt(24000, 512, 24)]
)
def test_a_long_stream_forgets_nothing_that_it_needs(make):
    module, x = make().double(), torch.randn(90000, dtype=torch.float64)
    stream = Stream(module)
    parts = [*map(stream.push, x.split(7001)), stream.flush()]
    assert sum(part.shape[-1] for part in parts[:-1]) > parts[-1].shape[-1]
    assert_near(torch.cat(parts, -1), module(x), 1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"f_min": 55.0, "n_octaves": 5, "bins_per_octave": 24}, {"n_chroma": 18, "norm": 2}], ids=str
)
def test_chroma_of_the_constant_q_transform_is_librosas(options):
    chroma_cqt, ours = pytest.importorskip("librosa").feature.chroma_cqt, T.ChromaCQT(**options)
    theirs = {name.replace("f_min", "fmin"): value for name, value in options.items()}
    assert_near(ours(chord()), chroma_cqt(C=ours.cqt(chord()).numpy(), **theirs), 1e-6)
    assert_near(ours(chord()), chroma_cqt(y=chord().numpy(), tuning=0.0, **theirs), 2e-2)


@pytest.mark.parametrize("options", [{}, {"tuning": 0.3, "norm": 1}, {"n_chroma": 24, "norm": None}], ids=str)
def test_chroma_of_the_stft_is_librosas(options):
    x = speech()[0, 0] + 1e-3 * torch.randn(SAMPLE_RATE)
    want = pytest.importorskip("librosa").feature.chroma_stft(y=x.numpy(), sr=SAMPLE_RATE, **{"tuning": 0.0} | options)
    assert_near(T.ChromaSpectrogram(SAMPLE_RATE, **options)(x), want, 1e-5)


def test_the_loss_is_its_formula():
    (x, y), total = torch.randn(2, 3, 4000, dtype=torch.float64), 0
    for size, n_bins, hop in ((12, 84, 32), (24, 167, 64), (48, 333, 128)):
        a, b = (F.cqt(each, 8000, hop, C1, n_bins, size) for each in (x, y))
        total += 0.5 * (a.clamp_min(0.1).log() - b.clamp_min(0.1).log()).abs().mean() + 2 * (a - b).abs().mean()
    loss = losses.MultiResolutionCQTLoss(8000, w_log_mag=0.5, w_lin_mag=2.0, log_floor=0.1)
    assert_near(loss.double()(x, y), total / 3, 1e-12)


def _original(sample_rate, hop, bins_per_octave, n_octaves=9):
    parts = {
        "cqt_transform": pytest.importorskip("nnAudio.features").CQT2010v2(
            2 * sample_rate,
            hop,
            n_bins=n_octaves * bins_per_octave,
            bins_per_octave=bins_per_octave,
            output_format="Complex",
            pad_mode="constant",
            verbose=False,
        ),
        "resample": pytest.importorskip("torchaudio").transforms.Resample(sample_rate, 2 * sample_rate),
    }
    return torch.nn.ModuleDict(parts)


@pytest.mark.parametrize(
    "settings", [(24000, 512, 24), (22050, 256, 36), (44100, 256, 48), (16000, 128, 24, 8)], ids=str
)
@pytest.mark.parametrize("length", [8192, 5001])
def test_bigvgans_front_end_is_nnaudios_and_loads_its_checkpoint(settings, length):
    theirs, x = _original(*settings), torch.randn(2, 1, length, requires_grad=True)
    ours = presets.bigvgan_cqt(*settings[:3], n_octaves=(*settings, 9)[3])
    got, want = torch.view_as_real(ours(x[:, 0])), theirs["cqt_transform"](theirs["resample"](x))
    assert_near(got, want, 1e-5)
    assert_near(*(torch.autograd.grad(each, x, want.detach())[0] for each in (got, want)), 1e-5)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    assert_near(torch.view_as_real(ours(x[:, 0])), want, 1e-5)


@pytest.mark.parametrize(("sample_rate", "hop"), [(48000, 512), (76000, 512), (80000, 512), (96000, 256), (96000, 512)])
def test_it_refuses_just_those_settings_in_which_the_original_decimates_first(sample_rate, hop):
    if _original(sample_rate, hop, 24)["cqt_transform"].earlydownsample:
        with pytest.raises(ValueError, match="the original decimates first"):
            presets.bigvgan_cqt(sample_rate, hop, 24)
    else:
        assert presets.bigvgan_cqt(sample_rate, hop, 24).n_bins == 216
