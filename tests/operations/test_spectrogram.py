"""The STFT and its inverse, against NumPy and against each other."""

import pickle

import numpy as np
import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import transforms
from sonograd._core.framing import overlap_add, pad
from sonograd.transforms import InverseSpectrogram, Spectrogram
from tests.measures import Recorder, assert_near

NUMPY_MODES = {"reflect": "reflect", "constant": "constant", "replicate": "edge", "circular": "wrap"}


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 9])
def test_padding_is_numpys_at_any_length(mode, length):
    x = torch.randn(2, length)
    for sides in ((0, 0), (7, 7), (8, 3), (1, 20)):
        # NumPy 1.26 loses the period where it reflects more than once by unequal amounts.
        evenly = np.pad(x, [(0, 0), (20, 20)], NUMPY_MODES[mode])
        assert np.array_equal(pad(x, *sides, mode), evenly[:, 20 - sides[0] : 20 + length + sides[1]])


@pytest.mark.parametrize("hop_length", [1, 3, 4, 8, 11])
@pytest.mark.parametrize("n_frames", [1, 2, 9])
def test_overlap_add_is_the_adjoint_of_framing(hop_length, n_frames):
    frames = torch.randn(2, n_frames, 8, dtype=torch.float64)
    x = torch.zeros(2, (n_frames - 1) * hop_length + 8, dtype=torch.float64, requires_grad=True)
    assert_near(overlap_add(frames, hop_length), torch.autograd.grad(x.unfold(-1, 8, hop_length), x, frames)[0], 1e-15)


def test_a_tone_on_a_bin_has_its_analytic_magnitude():
    tone = torch.cos(2 * torch.pi * 10 / 64 * torch.arange(256, dtype=torch.float64))
    want = torch.zeros(33, 7, dtype=torch.float64)
    want[10], want[9], want[11] = 16, 8, 8
    assert_near(transforms.Spectrogram(64, power=1, center=False).double()(tone), want, 1e-14)


@pytest.mark.parametrize("power", [0.3, 1.0])
def test_very_quiet_magnitudes_keep_their_value(power):
    waveform, module = torch.randn(2000), transforms.Spectrogram(power=power)
    assert_near(module(1e-24 * waveform).double() / 1e-24**power, module(waveform), 1e-5)


def test_the_gradient_on_silence_is_zero():
    silence = torch.zeros(2000, requires_grad=True)
    transforms.Spectrogram(power=0.5)(silence).sum().backward()
    assert not silence.grad.any()


@pytest.mark.parametrize("sizes", [(400, 400, 200), (512, 320, 160), (683, 300, 61), (64, 64, 1)])
@pytest.mark.parametrize("options", [{}, {"normalized": True, "pad": 5}, {"onesided": False}])
def test_round_trip(sizes, options, device):
    waveform = torch.randn(2, 3001, device=device)
    spectrogram = transforms.Spectrogram(*sizes, power=None, **options).to(device)(waveform)
    assert_near(transforms.InverseSpectrogram(*sizes, **options).to(device)(spectrogram, 3001), waveform, 1e-6)


@pytest.mark.parametrize("n_fft", [256, 4096])
@pytest.mark.parametrize("window_fn", [torch.hann_window, torch.blackman_window])
def test_round_trip_without_centring(n_fft, window_fn):
    waveform = torch.randn(3 * n_fft, dtype=torch.float64)
    options = {"n_fft": n_fft, "hop_length": n_fft // 4, "center": False, "window_fn": window_fn}
    again = transforms.InverseSpectrogram(**options)(transforms.Spectrogram(power=None, **options)(waveform))
    assert again[0] == 0
    assert_near(again[2:-1], waveform[2:-1], 1e-9)


def test_samples_that_no_frame_holds_are_zero():
    waveform = torch.randn(64)
    spectrogram = transforms.Spectrogram(16, hop_length=16, power=None, center=False)(waveform)
    again = transforms.InverseSpectrogram(16, hop_length=16, center=False)(spectrogram, length=70)
    assert_near(again, torch.cat([waveform * (torch.arange(64) % 16 > 0), torch.zeros(6)]), 1e-5)


def test_the_scale_of_a_window_erases_nothing():
    waveform, options = torch.randn(2000), {"window_fn": lambda size: 1e-7 * torch.hann_window(size)}
    spectrogram = transforms.Spectrogram(power=None, **options)(waveform)
    assert_near(transforms.InverseSpectrogram(**options)(spectrogram), waveform, 1e-6)


def test_a_similar_window_in_half_precision_is_not_taken_for_the_design():
    module, symmetric = transforms.Spectrogram(1024), torch.hann_window(1024, periodic=False).bfloat16()
    module.load_state_dict({"window": symmetric})
    assert torch.equal(module.window, symmetric.float())


def test_any_window_function_can_be_pickled():
    module = pickle.loads(pickle.dumps(transforms.Spectrogram(window_fn=lambda size: torch.hann_window(size).sqrt())))
    assert torch.equal(module.window, torch.hann_window(400).sqrt())


def test_a_window_goes_where_its_arguments_say():
    assert transforms.Spectrogram(wkwargs={"device": "meta"}).window.is_meta
    assert transforms.Spectrogram(wkwargs={"dtype": torch.float64}).window.dtype == torch.float64


def test_a_module_can_be_built_inside_a_function_transform():
    waveform = torch.randn(900, requires_grad=True)

    def energy(x):
        return transforms.MelSpectrogram(n_mels=20)(x).sum()

    assert_near(torch.func.grad(energy)(waveform), torch.autograd.grad(energy(waveform), waveform)[0], 1e-6)


def test_arguments_without_effect_warn():
    with pytest.warns(UserWarning, match="return_complex has no effect"):
        transforms.Spectrogram(return_complex=True)
    with pytest.warns(UserWarning, match="onesided has no effect"):
        transforms.MelSpectrogram(n_mels=40, onesided=True)


@pytest.mark.parametrize("padding", ["same", "same_ceil"])
@pytest.mark.parametrize(("n_fft", "hop"), [(16, 4), (16, 5), (15, 4), (400, 147)])
def test_each_frame_gives_back_a_hop_also_where_the_rest_is_odd(n_fft, hop, padding):
    x, sizes = torch.randn(2, 9 * hop + 1), {"n_fft": n_fft, "hop_length": hop, "padding": padding}
    frames, inverse = Spectrogram(power=None, **sizes)(x), InverseSpectrogram(**sizes)
    for backend in ("reference", "kernel"):
        with sonograd.backend(backend):
            again = inverse(frames)
        assert again.shape[-1] == inverse.output_lengths([frames.shape[-1]]) == frames.shape[-1] * hop
        assert_near(again[:, : 9 * hop], x[:, : 9 * hop], 1e-5)


@pytest.mark.parametrize("length", [1025, 2048, 2049, 2111])
@pytest.mark.parametrize("backend", ["kernel", "reference"])
def test_same_reflect_is_the_framing_of_dac_and_demucs(length, backend):
    x, edge, window = torch.randn(2, length, requires_grad=True), (256 - 64) // 2, torch.hann_window(256)
    padded = torch.nn.functional.pad(x, (edge, edge + -length % 64), "reflect")
    want = torch.stft(padded, 256, 64, window=window, center=False, return_complex=True)
    with sonograd.backend(backend), Recorder() as recorder:
        got = F.spectrogram(x, 0, window, 256, 64, 256, None, False, padding="same_reflect")
    assert bool(recorder.kernels) == (backend == "kernel")
    assert got.shape[-1] == -(-length // 64)
    assert_near(got, want, 1e-6)
    assert_near(*(torch.autograd.grad(each, x, want.detach())[0] for each in (got, want)), 1e-6)
    assert_near(F.inverse_spectrogram(got, length, 0, window, 256, 64, 256, False, padding="same_reflect"), x, 1e-6)
