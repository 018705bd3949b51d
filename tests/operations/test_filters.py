"""Recursive filters and convolution against SciPy, on both routes."""

import numpy as np
import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import transforms as T
from tests.measures import Recorder, assert_near, torch_threads

signal = pytest.importorskip("scipy.signal")


@pytest.fixture(params=["kernel", "reference"], autouse=True)
def _route(request):
    with sonograd.backend(request.param):
        yield


def _comb(delay, gain):
    return np.r_[1.0, np.zeros(delay)], np.r_[1.0, np.zeros(delay - 1), -gain]


#: With each filter, how far two float64 recursions may drift apart, which its conditioning decides.
FILTERS = {
    "gain": ((np.array([3.0]), np.array([2.0])), 1e-15),
    "integrator": ((np.array([1.0, 0.0]), np.array([1.0, -1.0])), 1e-13),
    "oscillator at a quarter of the rate": ((np.array([1.0, 0, 0]), np.array([1.0, 0, 1])), 1e-11),
    "growing": ((np.array([1.0, 0.0]), np.array([1.0, -1.01])), 1e-12),
    "20 Hz": (signal.butter(2, 20, fs=48000), 1e-9),
    "narrow notch": (signal.iirnotch(12000, 1000, fs=48000), 1e-11),
    "clustered poles": (signal.butter(6, 0.02), 1e-6),
    "elliptic band": (signal.ellip(4, 1, 60, [0.45, 0.55], "band"), 1e-11),
    "comb": (_comb(64, 0.95), 1e-13),
    "echo longer than a chunk": (_comb(1500, 0.5), 1e-13),
    "long FIR": ((signal.firwin(301, 0.1), np.r_[1.0, np.zeros(300)]), 1e-13),
}


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("length", [1, 2, 257, 5000])
def test_lfilter_and_its_gradient_are_as_exact_as_scipy(name, length, device):
    (b, a), tolerance = FILTERS[name]
    x, upstream = torch.randn(2, 3, length, dtype=torch.float64)
    leaf = x.to(device).requires_grad_()
    got = F.lfilter(leaf, torch.tensor(a, device=device), torch.tensor(b, device=device), clamp=False)
    assert_near(got, signal.lfilter(b, a, x.detach()), tolerance)
    (gradient,) = torch.autograd.grad(got, leaf, upstream.to(device))
    assert_near(gradient.flip(-1), signal.lfilter(b, a, upstream.flip(-1)), tolerance)


@pytest.mark.parametrize("order", [2, 5])
def test_coefficient_gradients_across_chunks(order, device):
    b, a = (
        torch.tensor(np.stack(each), device=device)
        for each in zip(*(signal.butter(order, w) for w in (0.2, 0.5)), strict=True)
    )
    x = torch.randn(3, 2, 2500, dtype=torch.float64, device=device)
    inputs = a.requires_grad_(), b.requires_grad_()
    assert torch.autograd.gradcheck(lambda a, b: F.lfilter(x, a, b, clamp=False).square().mean(), inputs, eps=1e-8)


def test_float64_coefficients_serve_float32_audio(device):
    b, a = signal.butter(4, 100, fs=48000)
    x = torch.randn(20000)
    got = F.lfilter(x.to(device), torch.tensor(a, device=device), torch.tensor(b, device=device))
    assert got.dtype == torch.float32
    assert_near(got, signal.lfilter(b, a, x.double()), 1e-6)


def test_the_gradient_of_a_low_cutoff_in_float32(device):
    x = torch.randn(48000, device=device)
    cutoff = torch.tensor(20.0, requires_grad=True)  # a number may stay on the CPU
    F.lowpass_biquad(x, 48000, cutoff, 0.5**0.5).square().sum().backward()
    above, below = (
        np.square(signal.lfilter(*signal.butter(2, hz, fs=48000), x.cpu().double())).sum() for hz in (20.01, 19.99)
    )
    assert_near(cutoff.grad, (above - below) / 0.02, 1e-5)


def test_sosfilt_is_exact_where_one_polynomial_is_not(device):
    sos = signal.cheby1(16, 0.5, 0.01, output="sos")
    x = 5 * torch.randn(2, 9000)
    got = F.sosfilt(10 + x.to(device), torch.tensor(sos, device=device))
    assert got.abs().max() > 1
    assert_near(got, signal.sosfilt(sos, (10 + x).double()), 1e-7)


@pytest.mark.parametrize("design", [(1, 0.3), (3, 0.02, "high"), (2, [0.1, 0.4], "band")])
def test_filtfilt_has_scipys_edges(design):
    b, a = signal.butter(*design)
    x = 0.3 + torch.randn(2, 500, dtype=torch.float64)
    assert_near(F.filtfilt(x, torch.tensor(a), torch.tensor(b), False, "odd"), signal.filtfilt(b, a, x).copy(), 1e-10)


def test_nothing_sounds_before_its_cause_and_silence_decays_to_zero():
    x = torch.zeros(40000, dtype=torch.float64)
    x[3000] = 1
    y = F.lowpass_biquad(x, 8000, 500.0)
    assert not y[:3000].any()
    assert y[3000] > 0
    assert not y[-9000:].any()


@pytest.mark.parametrize(
    ("function", "options", "hz", "decibels"),
    [
        (F.lowpass_biquad, (1000.0, 2.0), 1000, 6.0206),
        (F.highpass_biquad, (1000.0, 0.5), 1000, -6.0206),
        (F.bandpass_biquad, (1000.0, 4.0), 1000, 0),
        (F.bandpass_biquad, (1000.0, 4.0, True), 1000, 12.0412),
        (F.band_biquad, (1000.0, 4.0), 1000, 0),
        (F.allpass_biquad, (1000.0,), 3210, 0),
        (F.equalizer_biquad, (1000.0, -7.0), 1000, -7),
        (F.bass_biquad, (8.0,), 0, 8),
        (F.bass_biquad, (8.0,), 100, 4),
        (F.treble_biquad, (8.0,), 24000, 8),
        (F.riaa_biquad, (), 1000, 0),
        (F.deemph_biquad, (), 24000, -9.62),
    ],
)
def test_gains_of_the_named_biquads(function, options, hz, decibels):
    response = function(9 * torch.eye(1, 48000, dtype=torch.float64)[0], 48000, *options, clamp=False) / 9
    assert float(20 * torch.fft.rfft(response)[hz].abs().log10()) == pytest.approx(decibels, abs=1e-4)


def test_trained_deemphasis_undoes_preemphasis_beyond_full_scale():
    coeff, x = torch.nn.Parameter(torch.tensor(0.9)), 3 * torch.randn(2, 999)
    y = T.Deemphasis(coeff, clamp=False)(T.Preemphasis(coeff)(x))
    assert_near(y, x, 1e-6)
    assert torch.autograd.grad(y.square().mean(), coeff)[0].abs() < 1e-4


def test_filters_take_an_empty_clip_and_integer_coefficients():
    assert F.lfilter(torch.zeros(2, 0), torch.tensor([1, 0]), torch.tensor([1, 1])).shape == (2, 0)
    assert F.preemphasis(torch.zeros(2, 0)).shape == (2, 0)


@pytest.mark.parametrize("order", [2, 8])
def test_no_loop_over_samples(order):
    b, a = map(torch.tensor, signal.butter(order, 0.2))
    with Recorder() as recorder:
        F.lfilter(torch.randn(50000), a, b)
    assert len(recorder.names) < (400 if order == 2 else 5000)


def test_threads_change_no_bit():
    x, results = torch.randn(7, 2, 9000, requires_grad=True), []
    b, a = (torch.tensor(np.stack([each, 0.9 * each]), requires_grad=True) for each in signal.butter(2, 0.2))
    for count in (1, 3):
        with torch_threads(count), sonograd.backend("kernel"):
            y = F.lfilter(x, a, b)
            results.append((y, *torch.autograd.grad(y, (x, a, b), x)))
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (9, 4), (4, 9), (128, 500), (5000, 129), (300, 300), (200, 3001)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128], ids=str)
def test_convolve(n, m, mode, dtype, device):
    x, y = torch.randn(2, 1, n, dtype=dtype), torch.randn(1, 3, m)
    want = [[signal.convolve(a[0].to(torch.complex128), b.double(), mode) for b in y[0]] for a in x]
    got = F.convolve(x.to(device), y.to(device), mode)
    assert got.dtype == dtype
    assert_near(got, np.array(want), 1e-6 if dtype == torch.float32 else 1e-14)


def test_a_kernel_for_each_short_row_takes_no_matrix_each():
    x, y = torch.randn(256, 256), torch.randn(256, 128)
    with Recorder() as recorder:
        F.convolve(x, y)
    assert recorder.largest < 10 * x.nbytes


def test_a_setting_may_be_an_array_of_one_value():
    x = torch.randn(99)
    assert torch.equal(F.bass_biquad(x, 8000, np.array([3.0]), np.array(300.0)), F.bass_biquad(x, 8000, 3.0, 300.0))


def test_a_long_kernel_takes_the_fft():
    with sonograd.backend("reference"), Recorder() as recorder:
        F.convolve(torch.randn(20000), torch.randn(4000))
    assert "_fft_r2c" in recorder.names
    assert recorder.largest < 1e6
