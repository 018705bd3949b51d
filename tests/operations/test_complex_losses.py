"""Guarded spectra, losses on complex bins and phases, and the presets for music, against formulas on ``torch.stft``."""

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import losses, presets, transforms
from tests.measures import Recorder, assert_near, saved_for_backward

auraloss = pytest.importorskip("auraloss")


def _stft(x, n_fft, hop, width=None, **options):
    window = torch.hann_window(width or n_fft, dtype=x.dtype)
    return torch.stft(x.flatten(0, -2), n_fft, hop, len(window), window, return_complex=True, **options)


def _compressed(z, exponent):
    return torch.polar(z.abs() ** exponent, z.angle())


def _pair(n_channels=2):
    levels = torch.tensor([1.0, 0.1]).view(2, 1, 1) * torch.tensor([1.0, 0.3])[:n_channels, None]
    target = levels * torch.randn(2, n_channels, 5000)
    return (0.7 * target + 0.05 * torch.randn_like(target)).requires_grad_(), target


@pytest.mark.parametrize("level", [1e-24, 1.0, 1e12])
def test_the_guards_change_no_value_or_gradient(level):
    z = (level * torch.randn(50, dtype=torch.complex64)).requires_grad_()
    wide = z.to(torch.complex128)
    pairs = (
        (F.magnitude(z, 0.3), wide.abs() ** 0.3),
        (F.phase(z), wide.angle()),
        (F.power_law(z, 0.3), _compressed(wide, 0.3)),
    )
    for got, want in pairs:
        assert_near(got, want, 2e-6)
        assert_near(*(torch.autograd.grad(each.real.sum(), z, retain_graph=True)[0] for each in (got, want)), 1e-5)
    assert_near(F.power_law(F.power_law(z, 0.3), 1 / 0.3), z, 1e-5)


def test_real_values_keep_their_signs():
    x = torch.tensor([-4.0, 0.0, 9.0], requires_grad=True)
    assert F.power_law(x, 0.5).tolist() == [-2, 0, 3]
    assert F.magnitude(x, 0.5).tolist() == [2, 0, 3]
    assert torch.autograd.grad(F.power_law(x, 1).sum(), x)[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("exponent", [1.0, 0.3])
@pytest.mark.parametrize(("distance", "power"), [("L1", 1), ("L2", 2)])
def test_the_complex_loss(exponent, distance, power):
    x, y = _pair()
    errors = [
        _compressed(_stft(x.double(), *sizes), exponent) - _compressed(_stft(y.double(), *sizes), exponent)
        for sizes in ((512, 100, 400), (125, 25, 100))
    ]
    want = sum(error.abs().pow(power).mean((1, 2)) for error in errors).view(2, 2) / 2
    loss = losses.ComplexSTFTLoss([512, 125], None, [400, 100], exponent=exponent, distance=distance, reduction="none")
    assert_near(loss(x, y), want, 1e-5)


@pytest.mark.parametrize("framing", [{}, {"center": False}, {"padding": "same", "normalized": True}], ids=str)
def test_any_true_stft_is_consistent(framing):
    spectrum = transforms.Spectrogram(400, 320, 80, power=None, **framing)(torch.randn(2, 3001))
    assert losses.ConsistencyLoss(400, 80, 320)(spectrum) < 1e-11 * spectrum.abs().square().mean()


def test_consistency_is_the_distance_from_the_stft_of_the_inverse():
    spectrum = torch.randn(2, 33, 20, dtype=torch.complex128)
    framing = {"n_fft": 64, "hop_length": 16, "window": torch.hamming_window(64, dtype=torch.float64), "center": False}
    again = torch.stft(torch.istft(spectrum, **framing), **framing, return_complex=True)
    want = (_compressed(spectrum, 0.3) - _compressed(again, 0.3)).abs().square().mean()
    assert_near(losses.ConsistencyLoss(64, window="hamming_window", exponent=0.3).double()(spectrum), want, 1e-12)


def test_the_three_phase_terms():
    x, y = 10 * torch.randn(2, 3, 9, 7, dtype=torch.float64)
    errors = x - y, (x - y).diff(dim=1), (x - y).diff(dim=2)
    assert_near(
        torch.stack(losses.AntiWrappingLoss()(x, y)), [(1j * e).exp().angle().abs().mean() for e in errors], 1e-12
    )
    assert losses.AntiWrappingLoss()(x[..., :1], y[..., :1])[2] == 0
    alone = [torch.stack(losses.AntiWrappingLoss()(x[i, :, :n], y[i, :, :n])) for i, n in enumerate([7, 1, 4])]
    assert_near(torch.stack(losses.AntiWrappingLoss()(x, y, [7, 1, 4])), torch.stack(alone).mean(0), 1e-12)


def _roformer(x, y):
    sizes = [(max(width, 2048), 147, width) for width in (4096, 2048, 1024, 512, 256)]
    return sum((_stft(x, *each) - _stft(y, *each)).abs().mean() for each in sizes)


def _rave(x, y):
    pairs = [(_stft(x, n, n // 4).abs(), _stft(y, n, n // 4).abs()) for n in (2048, 1024, 512, 256, 128)]
    return sum(
        (a - b).square().mean() / b.square().mean() + ((a + 1e-7) / (b + 1e-7)).log().abs().mean() for a, b in pairs
    )


def _ddsp(x, y):
    pairs = [
        [_stft(each, n, n // 4, normalized=True).abs() for each in (x, y)] for n in (4096, 2048, 1024, 512, 256, 128)
    ]
    return sum((a - b).abs().mean() + ((a + 1e-7) / (b + 1e-7)).log().abs().mean() for a, b in pairs)


def _stable_audio(x, y):
    sizes = [2048, 1024, 512, 256, 128, 64, 32]
    loss = auraloss.freq.MultiResolutionSTFTLoss(
        sizes, [n // 4 for n in sizes], sizes, sample_rate=44100, perceptual_weighting=True
    ).double()

    def by_row(a, b):
        return torch.stack([loss(q[None, None], p[None, None]) for p, q in zip(a, b, strict=True)]).mean()

    if x.shape[1] == 1:
        return by_row(x[:, 0], y[:, 0])
    mixes = torch.tensor([[1, 1], [1, -1], [1, 0], [0, 1]], dtype=x.dtype)
    return sum(by_row(mix @ x, mix @ y) for mix in mixes) / 2


@pytest.mark.parametrize(
    ("build", "formula", "n_channels"),
    [
        (presets.roformer_stft_loss, _roformer, 2),
        (presets.rave_stft_loss, _rave, 2),
        (presets.ddsp_stft_loss, _ddsp, 1),
        (lambda: presets.stable_audio_stft_loss(44100), _stable_audio, 2),
        (lambda: presets.stable_audio_stft_loss(44100), _stable_audio, 1),
        (lambda: presets.bigvgan_mel_loss(24000), lambda x, y: presets.dac_mel_loss(24000).double()(x, y), 1),
    ],
    ids=["RoFormer", "RAVE", "DDSP", "Stable Audio", "Stable Audio, mono", "BigVGAN"],
)
def test_a_preset_follows_its_formula_on_the_kernel(build, formula, n_channels):
    (x, y), loss = _pair(n_channels), build()
    with sonograd.backend("kernel"), Recorder() as recorder:
        got = loss(x, y)
    assert recorder.kernels - {"fir_forward"} == {"stft_loss_forward"}  # the first is for A-weighting
    want = formula(x.double(), y.double())
    assert_near(got, want, 2e-5)
    assert_near(*(torch.autograd.grad(each, x)[0] for each in (loss.double()(x.double(), y.double()), want)), 2e-3)


def test_roformers_loss_saves_no_spectrogram_and_cuts_the_target():
    (x, y), loss = _pair(), presets.roformer_stft_loss()
    with saved_for_backward() as sizes:
        want = loss(x, y)
    assert sum(sizes) < 2.5 * x.nbytes
    assert loss(x, torch.cat([y, y], -1)) == want


def test_raves_checkpoint_loads():
    windows = {f"multiscale_stft.stfts.{i}.window": torch.hann_window(2048 >> i) for i in range(5)}
    assert not any(presets.rave_stft_loss().load_state_dict(windows))


@pytest.mark.parametrize(
    "build",
    [
        lambda window: losses.STFTLoss(64, 16, 48, window),
        lambda window: losses.MultiResolutionSTFTLoss([64], [16], [48], window),
        lambda window: losses.SumAndDifferenceSTFTLoss([64], [16], [48], window),
        lambda window: losses.MultiScaleMelLoss(8000, [64], 4, window=window),
        lambda window: losses.ComplexSTFTLoss([64], window=window),
    ],
)
def test_a_loss_takes_a_window_function(build):
    x, y = _pair()
    assert build(torch.blackman_window)(x, y) == build("blackman_window")(x, y) != build("hann_window")(x, y)
    assert_near(build(lambda size: torch.hamming_window(size))(x, y), build("hamming_window")(x, y), 1e-6)


def test_stable_audios_loss_takes_two_axes_for_a_mono_batch_and_gives_only_its_mean():
    (x, y), loss = _pair(1), presets.stable_audio_stft_loss(44100)
    assert loss(x[:, 0], y[:, 0]) == loss(x, y)
    with pytest.raises(TypeError, match="takes no reduction"):
        presets.stable_audio_stft_loss(44100, reduction="none")
