"""The options of the STFT losses that need filters or draws, the waveform losses, and the codec loss."""

import math

import numpy as np
import pytest
import torch

from sonograd import losses, presets, transforms
from tests.measures import assert_near
from tests.signals import speech

auraloss, librosa = map(pytest.importorskip, ("auraloss", "librosa"))


def _pair(*shape):
    return 0.1 * torch.randn(2, *shape)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
def test_a_weighting_has_auralosss_taps(rate):
    ours, theirs = (each.STFTLoss(sample_rate=rate, perceptual_weighting=True) for each in (losses, auraloss.freq))
    assert_near(ours.prefilter.fir.weight, theirs.prefilter.fir.weight, 1e-6)


@pytest.mark.parametrize(
    ("rate", "n_fft", "n_chroma"), [(16000, 1024, 12), (44100, 683, 24), (22050, 32, 7), (8000, 8, 36)]
)
@pytest.mark.slow  # librosa compiles its own kernels on import
def test_chroma_is_librosas(rate, n_fft, n_chroma):
    want = librosa.filters.chroma(sr=rate, n_fft=n_fft, n_chroma=n_chroma, dtype=float)
    assert_near(losses.ChromaSTFTLoss(rate, n_fft, 4, n_fft, n_chroma=n_chroma).double().fb[0], want, 1e-12)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("scale", [None, "mel", "chroma"])
def test_every_option_together_is_each_items_own_loss(scale, reduction):
    options = {"sample_rate": 44100, "perceptual_weighting": True, "scale_invariance": True, "w_lin_mag": 1.0}
    loss = losses.MultiResolutionSTFTLoss(
        scale=scale, n_bins=[128, 64, 128], reduction=reduction, per_item=True, **options
    )
    x, y = _pair(3, 2, 3000).double()
    alone = torch.stack([loss(x[i, None], y[i, None]) for i in range(3)])
    assert_near(
        loss(x, y),
        {"mean": alone.mean(), "sum": alone.sum(), "none": alone.squeeze(1) if alone.dim() > 1 else alone}[reduction],
        1e-12,
    )


def test_a_floor_tames_convergence_against_silence():
    x, silence = 0.01 * torch.randn(2, 4000), torch.zeros(2, 4000)
    assert losses.STFTLoss(w_log_mag=0.0)(x, silence) > 1000
    floored = losses.STFTLoss(w_log_mag=0.0, sc_floor=0.02)
    assert float(floored(x, silence)) == pytest.approx(0.01 * math.sqrt(3 * 1024 / 8) / 0.02, rel=0.05)
    assert_near(floored.spectralconv(floored.stft(x)[0], floored.stft(silence)[0]), floored(x, silence), 1e-5)
    assert floored(silence, x) == losses.STFTLoss(w_log_mag=0.0)(silence, x)


def test_random_resolutions_are_auralosss_and_a_checkpoint_ignores_them():
    x, y = _pair(2, 1, 3000)
    options, values = {"min_fft_size": 256, "max_fft_size": 2048, "randomize_rate": 2}, []
    for library in (losses, auraloss.freq):
        np.random.seed(5)
        loss = library.RandomResolutionSTFTLoss(**options, sample_rate=16000, scale="mel", n_mels=20)
        values.append(torch.stack([loss(x, y) for _ in range(5)]))
    assert_near(*values, 1e-5)
    assert values[0][0] == values[0][1] != values[0][2]
    ours = losses.RandomResolutionSTFTLoss(**options, sample_rate=16000, scale="mel", n_mels=20)
    ours.load_state_dict(loss.state_dict())
    assert not ours.state_dict()


def test_random_resolutions_take_options_lengths_and_casts():
    (x, y), results = _pair(2, 700).double(), []
    for arguments in ((x, y, torch.tensor([600, 600])), (x[:, :600], y[:, :600])):
        np.random.seed(0)
        loss = losses.RandomResolutionSTFTLoss(max_fft_size=512, reduction="none", eps=1e-3).double()
        results.append(loss(*arguments))
    assert results[0].shape == (2,)
    assert_near(*results, 1e-12)
    assert all(table.dtype == torch.float64 for table in loss.stft_losses.buffers())
    assert not list(loss.buffers())  # DDP would broadcast them, and each rank draws other sizes
    with pytest.raises(ValueError, match="minimum length in samples is 513, but got 512"):
        loss(x[:, :512], y[:, :512])


def test_log_cosh_neither_overflows_nor_rounds_small_errors_away():
    errors = torch.tensor([1e-6, 1e-3, 39.0, 41.0, 1e4], requires_grad=True)
    values = losses.LogCoshLoss(eps=0.0, reduction="none")(errors[:, None], torch.zeros(5, 1))
    want = [5.01e-13, 5e-7, *(error - math.log(2) for error in (39, 41, 1e4))]
    assert values.tolist() == pytest.approx(want, rel=1e-5, abs=0)
    assert_near(torch.autograd.grad(values.sum(), errors)[0], errors.tanh(), 1e-6)


@pytest.mark.parametrize("name", ["SISDRLoss", "SDSDRLoss", "SNRLoss", "ESRLoss", "DCLoss", "LogCoshLoss"])
def test_waveform_losses_of_speech_are_auralosss(name):
    y = speech()
    x = 0.8 * y + 0.01 * torch.randn_like(y) + 0.01
    assert_near(
        getattr(losses, name)(reduction="none")(x, y),
        getattr(auraloss.time, name)(reduction="none")(x.double(), y.double()),
        1e-5,
    )


def _magnitudes(x, n_fft):
    return np.abs(librosa.stft(x.numpy(), n_fft=n_fft, hop_length=n_fft // 4, pad_mode="reflect"))


def _log_gap(a, b):
    return np.abs(np.log10(np.maximum(a, 1e-5) / np.maximum(b, 1e-5))).mean()


def test_dacs_losses_follow_their_formulas():
    y = speech(6000).double()
    x = y + 0.01 * torch.randn_like(y)
    pairs = {n: (_magnitudes(x, n), _magnitudes(y, n)) for n in (32, 64, 128, 256, 512, 1024, 2048)}
    banks = {n: librosa.filters.mel(sr=24000, n_fft=n, n_mels=5 * n // 32, dtype=float) for n in pairs}
    assert_near(
        presets.dac_mel_loss(24000).double()(x, y),
        sum(_log_gap(*(banks[n] @ a for a in pairs[n])) for n in pairs),
        1e-9,
    )
    want = sum(2 * _log_gap(*pairs[n]) + np.abs(np.subtract(*pairs[n])).mean() for n in (2048, 512))
    assert_near(presets.dac_stft_loss().double()(x, y), want, 1e-9)


@pytest.mark.filterwarnings("ignore:.*mel bands hold none")
@pytest.mark.parametrize("recipe", [False, True])
def test_audiocrafts_mel_loss_is_made_of_its_front_end(recipe):
    (x, y), total, weights = _pair(2, 1, 3001).double(), 0, 0
    for n_fft in (64, 128, 256, 512, 1024):
        front_end = presets.audiocraft_mel(
            24000, n_fft, None, n_fft // 4, 64.0 * recipe, None, 64, normalized=recipe
        ).double()
        a, b, alpha = front_end(x), front_end(y), 1 if recipe else math.sqrt(n_fft - 1)
        total, weights = total + (10**a - 10**b).abs().mean() + alpha * (a - b).square().mean(), weights + alpha + 1
    loss = presets.audiocraft_mel_loss(24000, normalized=recipe, alphas=not recipe, f_min=64.0 * recipe).double()
    assert_near(loss(x, y), total / weights if recipe else total, 1e-9)


def test_independent_masks_fall_inside_each_item():
    lengths = torch.randint(1, 60, (300,))
    masked = transforms.TimeMasking(1000, iid_masks=True, p=0.5)(torch.ones(300, 1, 60), 2.0, lengths)[:, 0]
    widths = (masked == 2).sum(1)
    assert torch.equal((masked > 0).sum(1), lengths)
    assert (widths < lengths / 2).all()
    assert 0.18 < widths.sum() / lengths.sum() < 0.27


@pytest.mark.parametrize("shape", [(), (2,)])
def test_the_weights_of_the_scales_can_be_trained(shape):
    weight = torch.nn.Parameter(torch.ones(shape))
    loss, y = losses.MultiScaleMelLoss(8000, [32, 64], 5, w_log_mag=weight), torch.randn(2, 300)
    loss(10 * y, y).backward()
    assert list(loss.state_dict()) == ["w_log_mag"]
    assert_near(weight.grad.sum(), 2.0, 1e-5)


@pytest.mark.parametrize("normalized", [False, True, "window", "frame_length"])
def test_a_multi_scale_loss_normalises_as_a_spectrogram_does(normalized):
    x, y = torch.randn(2, 3, 500)
    loss = losses.MultiScaleMelLoss(None, [64], None, normalized=normalized, w_log_mag=0.0, w_lin_mag=1.0)
    magnitudes = transforms.Spectrogram(64, hop_length=16, power=1.0, normalized=normalized)
    assert_near(loss(x, y), (magnitudes(x) - magnitudes(y)).abs().mean(), 1e-5)


def test_and_refuses_another_word():
    with pytest.raises(ValueError, match="normalized must be one of"):
        losses.MultiScaleMelLoss(16000, normalized="yes")
