"""PCEN, SincNet's convolution and the mel bank that trains, against their formulas."""

import math

import numpy as np
import pytest
import torch

import sonograd
from sonograd import layers, transforms
from sonograd.streaming import Stream
from tests.measures import assert_near, saved_for_backward


@pytest.fixture(params=["kernel", "reference"])
def _on_each_backend(request):
    with sonograd.backend(request.param):
        yield


def _shaken(module, spread=1.0):
    for parameter in module.parameters():
        parameter.data += spread * torch.randn_like(parameter)
    return module


def _pcen_by_loop(pcen, x):
    s, gain, bias, power = (each[:, None] for each in (pcen.smoothing, pcen.gain, pcen.bias, pcen.power))
    means = [x[..., :1].double()]
    for frame in x.split(1, -1):
        means.append((1 - s) * means[-1] + s * frame)
    return (x / (pcen.eps + torch.cat(means[1:], -1)) ** gain + bias) ** power - bias**power


@pytest.mark.usefixtures("_on_each_backend")
@pytest.mark.parametrize("n_frames", [1, 2, 511, 513, 1100])
@pytest.mark.parametrize("level", [1e-9, 1.0, 1e12])
def test_pcen_and_its_gradients_follow_the_recurrence(n_frames, level):
    pcen, x = _shaken(layers.PCEN(5)), level * torch.randn(2, 5, n_frames).square()
    x[1, :, n_frames // 3 : n_frames // 2] = 0
    leaves, weights = [x.requires_grad_(), *pcen.parameters()], torch.rand(x.shape)
    got, want = pcen(x), _pcen_by_loop(pcen, x)
    torch.testing.assert_close(got, want.float(), rtol=1e-5, atol=0)
    gradients = [torch.autograd.grad((each * weights).sum(), leaves) for each in (got, want)]
    assert_near(gradients[0][0], gradients[1][0], 1e-4)
    assert_near(torch.stack(gradients[0][1:]), torch.stack(gradients[1][1:]), 1e-4)


@pytest.mark.parametrize("values", [(0.025, 0.98, 2.0, 0.5), (0.3, 0.5, 10.0, 0.25), (0.9, 1.0, 1e-3, 1.0)], ids=str)
def test_pcen_is_librosas(values):
    x, options = torch.rand(4, 300, dtype=torch.float64), dict(zip(("b", "gain", "bias", "power"), values, strict=True))
    want = pytest.importorskip("librosa").pcen(x.numpy(), **options, zi=(1 - values[0]) * x[:, :1].numpy())
    assert_near(layers.PCEN(4, *values)(x), want, 1e-6)


@pytest.mark.usefixtures("_on_each_backend")
def test_no_parameters_take_pcen_out_of_its_ranges():
    pcen, x = _shaken(layers.PCEN(256), 1e4), torch.rand(256, 40).round().requires_grad_()
    assert all(((each > 0) & (each < 1)).all() for each in (pcen.smoothing, pcen.gain, pcen.power))
    assert (pcen.bias > 0).all()
    y = pcen(x)
    assert (y >= 0).all()
    assert all(each.isfinite().all() for each in (y, *torch.autograd.grad(y.sum(), [x, *pcen.parameters()])))


@pytest.mark.usefixtures("_on_each_backend")
def test_a_negative_energy_counts_as_zero():
    pcen, x = layers.PCEN(3), torch.randn(3, 50, requires_grad=True)
    assert torch.equal(pcen(x), pcen(x.relu()))
    assert not torch.autograd.grad(pcen(x).sum(), x)[0][x < 0].any()


def test_pcen_saves_only_its_input():
    x = torch.rand(4, 80, 500, requires_grad=True)
    with sonograd.backend("kernel"), saved_for_backward() as saved:
        layers.PCEN(80)(x)
    assert sum(saved) < 1.05 * x.nbytes


def test_a_whole_front_end_streams_and_resumes():
    parts = transforms.Spectrogram(64), _shaken(layers.TrainableMelScale(6, n_stft=33)), _shaken(layers.PCEN(6))
    front_end, x = torch.nn.Sequential(*parts), torch.randn(2, 3000)
    first, second = Stream(front_end), Stream(front_end)
    begun = first.push(x[:, :1234])
    second.load_state_dict(first.state_dict())
    assert_near(torch.cat([begun, second.push(x[:, 1234:]), second.flush()], -1), front_end(x), 1e-5)


def _sincnet_filters(conv):
    """The paper's difference of two low-passes, under the window of its authors' program."""
    size, rate = conv.kernel_size, conv.sample_rate
    low = 50 + conv.low_hz_.double().abs()
    high = (low + 50 + conv.band_hz_.double().abs()).clamp_max(rate / 2)
    seconds = torch.arange(-(size // 2), size // 2 + 1, dtype=torch.float64) / rate
    half = 0.54 - 0.46 * np.cos(math.tau * np.linspace(0, size / 2 - 1, size // 2) / size)
    ideal = high * torch.sinc(2 * high * seconds) - low * torch.sinc(2 * low * seconds)
    return ideal / (high - low) * torch.tensor([*half, 1.0, *half[::-1]])


@pytest.mark.usefixtures("_on_each_backend")
@pytest.mark.parametrize(("stride", "padding"), [(1, "valid"), (1, "same"), (10, "valid"), (7, "same")])
def test_sincnet_is_a_convolution_with_its_filters(stride, padding):
    conv, x = _shaken(layers.SincConv(20, 251, stride=stride, padding=padding), 9), torch.randn(2, 1, 3000)
    leaves = [x.requires_grad_(), *conv.parameters()]
    want = torch.conv1d(x.double(), _sincnet_filters(conv)[:, None], None, stride, 125 * (padding == "same"))
    results = [[each, *torch.autograd.grad(each.square().sum(), leaves)] for each in (conv(x), want)]
    for a, b in zip(*results, strict=True):
        assert_near(a, b, 1e-5)


def test_sincnet_starts_in_mels_and_keeps_its_bands_in_order():
    conv = layers.SincConv(80, 101)
    assert {key: value.shape for key, value in conv.state_dict().items()} == {"low_hz_": (80, 1), "band_hz_": (80, 1)}
    borders = torch.cat([conv.low_hz_[:, 0], conv.low_hz_[-1] + conv.band_hz_[-1]]).detach()
    assert_near((700 + borders).log(), torch.linspace(math.log(730), math.log(8600), 81), 1e-6)
    lows, highs = _shaken(conv, 1e4).cutoffs()
    assert ((lows >= 50) & (highs >= lows + 50) & (highs <= 8000)).all()
    assert conv.filters().isfinite().all()


def test_the_mel_bank_starts_as_melscale_and_stays_non_negative():
    options, x = {"n_mels": 20, "f_min": 40.0, "norm": "slaney", "mel_scale": "slaney"}, torch.rand(2, 201, 9)
    bank, fixed = layers.TrainableMelScale(**options), transforms.MelScale(**options)
    assert_near(bank(x), fixed(x), 1e-6)
    optimizer = torch.optim.SGD(bank.parameters(), 1e6)
    (bank(x) * torch.randn(20, 1)).sum().backward()
    optimizer.step()
    assert bank.fb.isfinite().all()
    assert torch.equal(bank.fb.sign(), fixed.fb.sign().double())
    assert (bank(x) - fixed(x)).abs().min() > 0


def test_a_value_of_pcen_that_starts_at_an_end_stays_there():
    pcen = layers.PCEN(2, gain=1.0, smoothing=0.0)
    pcen(torch.rand(2, 9)).sum().backward()
    assert not pcen.gain_logit.grad.any()
    assert not pcen.smoothing_logit.grad.any()
    assert pcen.power_logit.grad.all()
