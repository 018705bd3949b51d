"""Resampling, against analytic tones and its own definition."""

import math

import pytest
import torch

from sonograd.functional import resample
from sonograd.testing import assert_grad
from sonograd.transforms import Resample
from tests.measures import Recorder, assert_near, saved_for_backward

RATES = [(2, 1), (1, 3), (3, 2), (441, 160), (160, 441), (147, 160), (101, 53), (1999, 2003), (2003, 97), (7, 1999)]


def _tones(frequencies, rate, seconds=0.5):
    time = torch.arange(int(seconds * rate), dtype=torch.float64) / rate
    return torch.sin(math.tau * frequencies[:, None] * time + 1)


def _middle(x):
    return x[..., x.shape[-1] // 4 : -x.shape[-1] // 4]


@pytest.mark.parametrize(("n_in", "n_out"), RATES)
@pytest.mark.parametrize("length", [0, 1, 30, 2100])
def test_it_is_a_sum_of_windowed_sincs(n_in, n_out, length):
    length = min(length, 3 * n_in + 30)
    cutoff = 0.99 * min(n_in, n_out) / n_in
    places = torch.arange(-(-length * n_out // n_in), dtype=torch.float64) * n_in / n_out
    crossings = cutoff * (places[:, None] - torch.arange(length))
    matrix = cutoff * crossings.sinc() * (crossings.clamp(-6, 6) * math.pi / 12).cos().square()

    waveform = torch.randn(3, length, dtype=torch.float64, requires_grad=True)
    got = resample(waveform, n_in, n_out)
    upstream = torch.randn_like(got)
    assert_near(got, waveform @ matrix.T, 1e-11)
    assert_near(torch.autograd.grad(got, waveform, upstream)[0], upstream @ matrix, 1e-11)


@pytest.mark.parametrize(("n_in", "n_out"), RATES)
def test_a_nan_stays_in_its_row(n_in, n_out):
    waveform = torch.randn(3, 2 * n_in)
    waveform[1] = torch.nan
    assert resample(waveform, n_in, n_out).isnan().any(1).tolist() == [False, True, False]


@pytest.mark.parametrize(("orig_freq", "new_freq"), [(44100, 16000), (8000, 16000), (48000, 44100), (11025, 16001)])
def test_high_quality_passes_tones_with_an_error_below_100_db(orig_freq, new_freq, device):
    frequencies = torch.linspace(0, 0.9, 19, dtype=torch.float64) * min(orig_freq, new_freq) / 2
    got = Resample(orig_freq, new_freq, quality="high").to(device)(_tones(frequencies, orig_freq, 1).float().to(device))
    assert _middle(got.cpu() - _tones(frequencies, new_freq, 1)).abs().max() < 1e-5


@pytest.mark.parametrize(("orig_freq", "new_freq"), [(44100, 16000), (48000, 44100), (16000, 8000)])
def test_high_quality_keeps_aliases_below_100_db(orig_freq, new_freq):
    tones = _tones(torch.linspace(new_freq / 2, orig_freq / 2, 60, dtype=torch.float64), orig_freq).float()
    assert _middle(resample(tones, orig_freq, new_freq, quality="high")).abs().max() < 1e-5


def test_high_quality_keeps_the_images_of_the_transition_band_below_100_db():
    tones = _tones(torch.tensor([3650.0, 3800.0, 3950.0]), 8000, 2)
    levels = torch.fft.rfft(_middle(resample(tones, 8000, 16000, quality="high"))).abs() / 8000
    assert levels[:, 4000:].max() < 1e-5


def test_memory_is_linear_in_the_rates():
    module = Resample(44100, 16001)
    assert module.kernel.nbytes < 2.5e6
    with Recorder() as recorder:
        assert module(torch.randn(44100)).shape == (16001,)
    assert recorder.largest < 8e6


def test_backward_keeps_only_the_kernel_and_the_result_may_be_changed():
    module, waveform = Resample(44100, 16000), torch.randn(2, 44100, requires_grad=True)
    with saved_for_backward() as sizes:
        result = module(waveform)
    assert sizes == [module.kernel.nbytes]
    result.mul_(0).sum().backward()
    assert not waveform.grad.any()


def test_the_kernel_has_a_true_gradient():
    module = Resample(3, 2, lowpass_filter_width=2)
    assert_grad(lambda x, k: torch.func.functional_call(module, {"kernel": k}, x), [torch.randn(2, 9), module.kernel])


def test_the_length_is_exact():
    assert resample(torch.zeros(180697), 44100, 16000).shape == (65560,)  # 65559.002, rounded up


@pytest.mark.torchscript
def test_equal_rates_change_nothing():
    waveform = torch.randn(9)
    assert Resample(8000, 8000.0)(waveform) is resample(waveform, 5, 5) is waveform
    assert torch.equal(torch.jit.script(Resample())(waveform), waveform)


@pytest.mark.parametrize("name", ["kaiser_window", "sinc_interpolation"])
def test_both_former_names_of_a_method_give_kaisers_window(name):
    with pytest.warns(UserWarning, match="gives 'sinc_interp_kaiser'"):
        module = Resample(3, 2, name)
    assert torch.equal(module.kernel, Resample(3, 2, "sinc_interp_kaiser").kernel)


@pytest.mark.parametrize("rates", [(44100, 16001), (48000, 100), (4800, 1)])
def test_memory_stays_in_proportion_to_a_trained_kernel(rates):
    module = Resample(*rates)
    module.kernel.requires_grad_()
    with Recorder() as recorder:
        module(torch.randn(rates[0])).sum().backward()
    assert recorder.largest < max(8 * module.kernel.nbytes, 4e6)


@pytest.mark.parametrize("rates", [(3, 1), (441, 160)])
def test_new_lengths_need_few_compilations(rates):
    module = Resample(*rates)
    torch.compiler.reset()
    compiled = torch.compile(module, fullgraph=True, backend="eager")
    for length in range(4000, 16000, 777):
        waveform = torch.randn(2, length)
        assert_near(compiled(waveform), module(waveform), 1e-6)


def test_rates_that_the_kernel_does_not_fit():
    module, waveform = Resample(16000, 8000), torch.randn(9)
    module.new_freq = 16000
    assert module(waveform) is waveform
    module.new_freq = 12000
    with pytest.raises(ValueError, match=r"a row for each of 3 phases, but got the shape \[1, 26\]"):
        module(waveform)
