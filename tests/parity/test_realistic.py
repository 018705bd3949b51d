"""Agreement with the oracles at the sizes that models use, on speech-like input."""

import pytest
import torch

import sonograd
from sonograd import losses, transforms
from tests.measures import assert_near
from tests.signals import speech

torchaudio, auraloss, librosa = map(pytest.importorskip, ("torchaudio", "auraloss", "librosa"))


def _both(name, *inputs, **options):
    results = []
    for library in (sonograd, torchaudio):
        torch.manual_seed(0)
        results.append(getattr(library.transforms, name)(**options)(*inputs))
    return results


@pytest.mark.parametrize(
    "options",
    [
        {"n_mels": 40},
        {"sample_rate": 22050, "n_fft": 1024, "hop_length": 256, "n_mels": 80, "f_max": 8000, "power": 1},
        {"sample_rate": 11025, "n_fft": 683, "win_length": 300, "n_mels": 40, "mel_scale": "slaney", "norm": "slaney"},
        {
            "n_mels": 40,
            "window_fn": torch.kaiser_window,
            "wkwargs": {"periodic": False, "beta": 8.0},
            "normalized": True,
        },
    ],
)
def test_mel_spectrogram(options):
    assert_near(*_both("MelSpectrogram", speech(), **options), 2e-5)


@pytest.mark.parametrize("htk", [False, True])
def test_mel_spectrogram_against_librosa(htk):
    waveform = speech().double()
    want = librosa.feature.melspectrogram(y=waveform.numpy(), n_fft=1024, n_mels=80, htk=htk, dtype=float)
    module = transforms.MelSpectrogram(
        22050, 1024, n_mels=80, pad_mode="constant", norm="slaney", mel_scale="htk" if htk else "slaney"
    )
    assert_near(module.double()(waveform), want, 1e-12)


def test_decibels():
    assert_near(*_both("AmplitudeToDB", transforms.Spectrogram()(speech()), top_db=80), 1e-6)


@pytest.mark.parametrize("length", [None, 20000, 22100])
def test_inverse_of_a_spectrogram_that_no_waveform_has(length):
    spectrogram = transforms.Spectrogram(power=None)(speech()) * torch.rand(201, 111, dtype=torch.complex64)
    assert_near(*_both("InverseSpectrogram", spectrogram, length), 1e-5)


def test_griffin_lim_in_full():
    window = {"window_fn": lambda size: torch.hann_window(size)}  # the same rounding for both
    specgram = transforms.Spectrogram(1024, hop_length=256)(speech().double())
    got = transforms.GriffinLim(1024, hop_length=256, **window).double()
    want = torchaudio.transforms.GriffinLim(1024, hop_length=256, **window).double()
    results = []
    for module in (got, want):
        torch.manual_seed(0)
        results.append(module(specgram))
    assert_near(*results, 1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"w_lin_mag": 1.0, "mag_distance": "L2", "reduction": "sum", "eps": 1e-5},
        {"fft_sizes": [384, 683, 171], "hop_sizes": [30, 60, 10], "win_lengths": [150, 300, 60]},
        {"scale": "mel", "n_bins": 40, "sample_rate": 22050, "window": "blackman_window"},
        {"scale_invariance": True},
    ],
)
@pytest.mark.parametrize("backend", ["kernel", "reference"])
def test_every_term_of_the_multi_resolution_loss(options, backend):
    target = speech()[: 1 if "scale_invariance" in options else 2]  # auraloss can scale one item only
    estimate = 0.7 * target + 0.01 * torch.randn_like(target)
    want = auraloss.freq.MultiResolutionSTFTLoss(output="full", **options)(estimate, target)
    with sonograd.backend(backend):
        got = losses.MultiResolutionSTFTLoss(output="full", **options)(estimate, target)
    torch.testing.assert_close(got, want, rtol=5e-5, atol=0)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_every_term_of_the_single_loss(reduction):
    signals = torch.randn(2, 2, 2, 4000, dtype=torch.float64)
    options = {"w_lin_mag": 0.5, "w_phs": 0.3, "output": "full", "reduction": reduction}
    ours, theirs = losses.STFTLoss(**options), auraloss.freq.STFTLoss(**options)
    # The first frame is symmetric, so its bins are real, and rounding alone decides between the phases π and -π.
    ours.window = theirs.window = theirs.window.double()
    torch.testing.assert_close(ours(*signals), theirs(*signals))
    torch.testing.assert_close(ours.stft(signals[0, 0]), theirs.stft(signals[0, 0]))
