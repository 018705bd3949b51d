"""Time stretching, normalisation, the inverse of mel, and other features."""

import math
from functools import partial
from unittest import mock

import pytest
import torch

import sonograd
from sonograd import functional, transforms
from sonograd._core.framing import take
from sonograd.testing import assert_grad
from tests.measures import Recorder, assert_near


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.7, 0.8, 0.9, 1.0, 1.3])
@pytest.mark.parametrize("layout", [torch.clone, torch.view_as_real], ids=["complex", "pairs"])
def test_stretching_white_noise_has_true_gradients(rate, layout, device):
    spectrogram = transforms.Spectrogram(16, power=None)(torch.randn(40))
    assert_grad(transforms.TimeStretch(n_freq=9, fixed_rate=rate).to(device), layout(spectrogram).to(device))


@pytest.mark.parametrize("rate", [0.7, 1.3])
def test_a_tone_keeps_its_phase_for_ten_minutes(rate):
    def tones(n_frames):
        phase = torch.arange(n_frames, dtype=torch.float64) * torch.tensor([[0.3], [157.1], [628.0]]).double()
        return torch.polar(torch.ones_like(phase), phase)

    got = transforms.TimeStretch(fixed_rate=rate)(tones(600 * 44100 // 200).to(torch.complex64))[:, :-3]
    assert (got - tones(got.shape[-1])).abs().max() < 1e-4


def test_stretching_interpolates_magnitudes_and_answers_in_kind():
    bins = torch.tensor([[1j, 3j, 0]], requires_grad=True)
    stretch = partial(functional.phase_vocoder, rate=0.5, phase_advance=torch.zeros(1, 1))
    assert_near(stretch(bins).abs(), [[1, 2, 3, 1.5, 0, 0]], 1e-6)
    assert torch.equal(stretch(torch.view_as_real(bins)), torch.view_as_real(stretch(bins)))
    assert torch.autograd.grad(stretch(bins).real.sum(), bins)[0][0, 2] == 0


def _normalized_frame_by_frame(x, size):
    windows = [x[max(t - size, 0) : t + 1] for t in range(len(x))]
    return torch.stack([(each[-1] - each.mean(0)) / each.std(0, correction=0) for each in windows]).nan_to_num()


def test_normalisation_of_nearly_constant_features_after_loud_ones(device):
    x = torch.cat([1e4 * torch.randn(300, 4), 1000 + 1e-3 * torch.randn(300, 4)])
    got = functional.sliding_window_cmn(x.to(device), 50, 0, norm_vars=True)
    assert (got.cpu() - _normalized_frame_by_frame(x.double(), 50)).abs().max() < 1e-6
    means = torch.stack([x[t - 50 : t + 1].double().mean(0) for t in range(400, 600)])
    assert_near(functional.sliding_window_cmn(x.to(device), 50, 0)[400:], x[400:] - means, 1e-6)


def test_a_constant_stretch_normalises_to_exactly_zero():
    x = torch.cat([torch.randn(30, 2), torch.full((40, 2), -23.03)]).requires_grad_()
    flat = functional.sliding_window_cmn(x, 10, 0, norm_vars=True)[40:]
    assert not flat.any()
    assert not torch.autograd.grad(flat.sum(), x)[0].any()


def test_a_nan_spoils_only_the_windows_that_hold_it():
    x = torch.randn(50, 1)
    x[20] = torch.nan
    assert functional.sliding_window_cmn(x, 7, 0).isnan().nonzero()[:, 0].tolist() == list(range(20, 28))


@pytest.mark.filterwarnings("ignore:4 of the 128 mel bands")
def test_the_default_inverse_mel_undoes_a_deficient_bank(device):
    forward, inverse = transforms.MelScale().to(device), transforms.InverseMelScale(201).to(device)
    assert torch.linalg.matrix_rank(inverse.fb) < 128
    bands = forward(1 + 0.1 * torch.rand(201, 5, device=device))
    assert_near(forward(inverse(bands)), bands, 1e-5)


@pytest.mark.parametrize(
    "wrap", [lambda f: f, partial(torch.compile, backend="aot_eager"), lambda f: lambda x: torch.func.vjp(f, x)[0]]
)
def test_the_inverse_mel_solves_once_for_each_bank(wrap, device):
    module, bands = transforms.InverseMelScale(33, 8).to(device), torch.rand(8, 5, device=device)
    torch.compiler.reset()
    call = wrap(module)
    with torch.inference_mode():
        first = module(bands)
    with mock.patch.object(torch.linalg, "pinv", wraps=torch.linalg.pinv) as solve:
        module.fb.mul_(1)
        call(bands.requires_grad_()).sum().backward()
        assert solve.call_count == 0
        module.fb.mul_(2)
        assert_near(call(bands) + call(bands), first, 1e-6)
        assert solve.call_count == 1


def test_the_inverse_mel_has_a_true_gradient_in_its_bank():
    module = transforms.InverseMelScale(9, 3)
    bank = module.fb + 0.1 * torch.rand(9, 3)
    assert_grad(lambda x, fb: torch.func.functional_call(module, {"fb": fb}, x), [torch.rand(3, 2), bank])


def test_mfcc_per_item_ignores_a_loud_neighbour():
    waveform = torch.randn(2, 4000) * torch.tensor([[1.0], [1e-5]])
    shared, apart = (transforms.MFCC(melkwargs={"n_mels": 40}, per_item=flag) for flag in (False, True))
    assert_near(apart(waveform)[1], shared(waveform[1]), 1e-6)
    assert not torch.allclose(shared(waveform)[1], shared(waveform[1]))


def test_the_centroid_of_a_tone_and_of_silence():
    tone = torch.cos(math.tau * 1000 / 8000 * torch.arange(2001, dtype=torch.float64))
    centroid = transforms.SpectralCentroid(8000).double()(torch.stack([tone, 1e-24 * tone, 0 * tone]))
    assert_near(centroid, torch.tensor([[1000.0], [1000.0], [0.0]]).expand(3, 11), 1e-9)


@pytest.mark.parametrize("iid_masks", [False, True])
def test_a_mask_is_one_run_that_hides_nan(iid_masks, device):
    specgram, widths = torch.full((8, 3, 50), torch.nan, device=device), set()
    for _ in range(60):
        hidden = transforms.TimeMasking(30, iid_masks, p=0.1)(specgram) == 0
        assert (hidden == hidden[:, :1]).all()
        assert (hidden.diff().sum(-1) <= 2).all()
        widths |= set(hidden.sum(-1).flatten().tolist())
    assert widths == {0, 1, 2, 3, 4}


def test_masks_take_any_dtype():
    for dtype in (torch.int16, torch.complex64):
        assert transforms.FrequencyMasking(3, True)(torch.ones(2, 5, 6, dtype=dtype)).dtype == dtype


def test_normalisation_takes_few_operations():
    with Recorder() as recorder:
        transforms.SlidingWindowCmn(norm_vars=True)(torch.randn(3000, 80))
    assert len(recorder.names) < 150


@pytest.mark.parametrize("dim", [0, 1, -2, -1])
def test_a_gpus_way_to_gather_gives_the_same(dim):
    x, index = torch.randn(3, 4, 5, 6), torch.tensor([2, 0, 2])
    with mock.patch.object(torch.Tensor, "is_cpu", False):
        assert torch.equal(take(x, dim, index), x.index_select(dim, index))


def test_the_inverse_mel_follows_a_frozen_parameter_through_a_cast(device):
    module, bands = transforms.InverseMelScale(33, 8), torch.rand(8, 5, dtype=torch.float64)
    module.fb = torch.nn.Parameter(module.fb, requires_grad=False)
    module(bands)
    got = module.to(device, torch.float64)(bands.to(device))
    assert_near(got, (torch.linalg.pinv(module.fb.cpu().T) @ bands).relu(), 1e-12)


@pytest.mark.torchscript
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_traced_stretch_takes_other_lengths():
    module, bins = transforms.TimeStretch(fixed_rate=1.2), torch.randn(201, 90, dtype=torch.complex64)
    with sonograd.backend("reference"):
        assert torch.equal(torch.jit.trace(module, bins[:, :60])(bins), module(bins))


def test_a_long_first_window_costs_little_memory():
    features = torch.randn(3000, 4)
    with Recorder() as recorder:
        functional.sliding_window_cmn(features, 5, 100)
    assert recorder.largest < 3 * features.nbytes
