"""Agreement with the oracles at the sizes that models use, on speech-like input."""

import pytest
import torch

import sonograd
from sonograd import functional, losses, transforms
from tests.measures import assert_near
from tests.signals import speech

torchaudio, auraloss, librosa, scipy, soxr = map(
    pytest.importorskip, ("torchaudio", "auraloss", "librosa", "scipy", "soxr")
)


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


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("MFCC", {"sample_rate": 22050, "n_mfcc": 20, "melkwargs": {"n_fft": 1024, "n_mels": 80}}, 1e-5),
        ("Resample", {"orig_freq": 22050, "new_freq": 16000}, 2e-5),
        ("Resample", {"orig_freq": 22050, "new_freq": 48000, "resampling_method": "sinc_interp_kaiser"}, 2e-5),
        ("MuLawEncoding", {}, 0),
    ],
)
def test_transforms_of_waveforms(name, options, tolerance):
    assert_near(*_both(name, speech(), **options), tolerance)


@pytest.mark.parametrize("rate", [0.7, 0.9, 1.3])
def test_stretching_through_silence(rate):
    spectrogram = transforms.Spectrogram(power=None)(speech().flatten())
    assert_near(*_both("TimeStretch", spectrogram, fixed_rate=rate), 2e-3)  # torchaudio adds up phase in float32


@pytest.mark.parametrize("center", [False, True])
def test_normalisation(center):
    features = torch.randn(2, 900, 13, dtype=torch.float64).cumsum(1)
    assert_near(*_both("SlidingWindowCmn", features, center=center, norm_vars=True), 1e-10)


@pytest.mark.parametrize("seconds", [0.0, 0.7, 2.3, 6.0])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"trigger_level": 10.0, "allowed_gap": 0.0, "pre_trigger_time": 0.13},
        {"search_time": 0.1, "measure_freq": 33.0, "noise_down_time": 0.3, "boot_time": 0.0},
        {"trigger_level": 40.0},
    ],
)
@pytest.mark.slow
def test_vad_returns_the_same_samples(seconds, options):
    waveform = torch.nn.functional.pad(speech()[:, 0].flip(0), (int(22050 * seconds), 0))
    assert torch.equal(*_both("Vad", waveform + 1e-3 * torch.randn_like(waveform), sample_rate=22050, **options))


@pytest.mark.parametrize("hold", [torch.clone, torch.nn.Parameter])
def test_a_dense_kernel_is_loaded_compactly_unless_it_was_trained(hold):
    ours, waveform = transforms.Resample(441, 160), speech()
    ours.kernel = hold(ours.kernel)
    for trained in (False, True, False):
        theirs = torchaudio.transforms.Resample(441, 160)
        theirs.kernel += trained * 0.01 * torch.randn_like(theirs.kernel)
        ours.load_state_dict(theirs.state_dict())
        assert ours.kernel.shape == ((160, 1, 475) if trained else (160, 34))
        assert_near(ours(waveform), theirs(waveform), 1e-6)


@pytest.mark.parametrize("new_freq", [16000, 16001, 48000])
def test_high_quality_against_soxr(new_freq):
    # Well inside both transition bands, and faded at both ends.
    noise = torch.fft.irfft(torch.randn(6000, dtype=torch.complex128), 44100) * torch.hann_window(44100)
    got = functional.resample(noise, 44100, new_freq, quality="high")
    assert_near(got, torch.fft.irfft(torch.fft.rfft(noise), new_freq) * new_freq / 44100, 1e-6)
    assert_near(got, soxr.resample(noise.numpy(), 44100, new_freq, quality="VHQ"), 1e-4)  # soxr is 4e-5 from the above


def test_cepstra_and_deltas_against_librosa():
    waveform = speech()[0, 0].double()
    options = {"n_fft": 1024, "hop_length": 256, "n_mels": 80, "pad_mode": "constant"}
    mfcc = transforms.MFCC(22050, 20, melkwargs=options | {"norm": "slaney", "mel_scale": "slaney"}).double()(waveform)
    assert_near(mfcc, librosa.feature.mfcc(y=waveform.numpy(), dtype=float, **options), 1e-12)
    assert_near(functional.compute_deltas(mfcc, 9), librosa.feature.delta(mfcc.numpy(), mode="nearest"), 1e-12)


def test_centroid_and_stretch_against_librosa():
    waveform = speech()[0, 0].double()
    want = librosa.feature.spectral_centroid(y=waveform.numpy(), pad_mode="reflect")[0]
    assert_near(transforms.SpectralCentroid(22050, 2048, hop_length=512).double()(waveform), want, 1e-12)
    bins = transforms.Spectrogram(power=None).double()(waveform)
    want = librosa.phase_vocoder(bins.numpy(), rate=1.25)
    assert_near(transforms.TimeStretch(fixed_rate=1.25)(bins), want, 1e-10)


def test_mu_law_against_librosa():
    codes = torch.linspace(0, 255, 99, dtype=torch.float64)
    want = librosa.mu_expand((codes / 127.5 - 1).numpy(), quantize=False)
    assert_near(transforms.MuLawDecoding()(codes), want, 1e-14)


def test_dct_and_inverse_mel_against_scipy():
    bands, inverse = torch.rand(40, 7, dtype=torch.float64), transforms.InverseMelScale(201, 40).double()
    for norm in (None, "ortho"):
        want = scipy.fft.dct(bands.numpy(), norm=norm, axis=0)[:13]
        assert_near(functional.create_dct(13, 40, norm).T.double() @ bands, want, 1e-6)
    assert_near(inverse(bands), scipy.linalg.lstsq(inverse.fb.T.numpy(), bands.numpy())[0].clip(0), 1e-12)
