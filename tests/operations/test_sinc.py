"""Windowed-sinc filters against their formula and julius."""

import math

import numpy as np
import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import transforms as T
from tests.measures import Recorder, assert_near, saved_for_backward


@pytest.fixture(params=["kernel", "reference"], autouse=True)
def _on_each_backend(request):
    with sonograd.backend(request.param):
        yield


def _with_gradient(call, x):
    x = x.detach().requires_grad_()
    y = call(x)
    return y, *torch.autograd.grad(y, x, y.detach())


@pytest.mark.parametrize(("cutoff", "zeros"), [(8000, 8), (2000, 8), (3000, 1.5), (440, 32), (40, 8), (5, 8)])
@pytest.mark.parametrize("length", [1, 50, 20000])
def test_the_lowpass_is_its_formula(cutoff, zeros, length):
    reach, x = int(zeros * 8000 / cutoff), torch.randn(length) + 1
    taps = np.sinc(cutoff / 8000 * np.arange(-reach, reach + 1)) * np.hanning(2 * reach + 1)
    want = np.convolve(np.pad(x.double(), reach, "edge"), taps / taps.sum(), "valid")
    assert_near(F.lowpass_sinc(x, 16000, cutoff, zeros), want, 1e-6)
    assert_near(F.lowpass_sinc(x.double(), 16000, cutoff, n_taps=2 * reach + 1), want, 1e-12)


@pytest.mark.parametrize(
    ("name", "cutoffs"),
    [("lowpass", [2000]), ("lowpass", [80]), ("highpass", [7000]), ("highpass", [300]), ("bandpass", [300, 3400])],
)
def test_filters_are_those_of_julius(name, cutoffs):
    theirs, x = getattr(pytest.importorskip("julius"), f"{name}_filter"), torch.randn(2, 3, 9000)
    got = _with_gradient(lambda x: getattr(F, f"{name}_sinc")(x, 16000, *cutoffs), x)
    for a, b in zip(got, _with_gradient(lambda x: theirs(x, *(hz / 16000 for hz in cutoffs)), x), strict=True):
        assert_near(a, b, 5e-6)
    assert torch.equal(getattr(T, f"{name.capitalize()}Sinc")(16000, *cutoffs)(x), got[0])


@pytest.mark.parametrize(
    "options", [{"n_bands": 1}, {"n_bands": 2}, {"n_bands": 16}, {"cutoffs": [90, 4000, 8000]}], ids=str
)
def test_bands_are_those_of_julius_and_add_up(options):
    theirs, ours = pytest.importorskip("julius").SplitBands(16000, **options), T.SplitBands(16000, **options)
    x = torch.randn(2, 3, 5000)
    for a, b in zip(_with_gradient(ours, x), _with_gradient(lambda x: theirs(x).movedim(0, -2), x), strict=True):
        assert_near(a, b, 2e-5)
    assert_near(ours(x).sum(-2), x, 1e-6)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())


@pytest.mark.parametrize("n_taps", [1, 3, 5, 41, 1001])
def test_no_length_of_filter_leaks_a_constant(n_taps):
    ones = torch.ones(300)
    torch.testing.assert_close(F.lowpass_sinc(ones, 16000, 50, n_taps=n_taps), ones, rtol=0, atol=1e-6)
    torch.testing.assert_close(F.bandreject_sinc(ones, 16000, 50, 900, n_taps=n_taps), ones, rtol=0, atol=1e-6)
    assert F.highpass_sinc(ones, 16000, 50, n_taps=n_taps).abs().max() < 1e-6


@pytest.mark.parametrize("zeros", [4, 8, 30])
def test_the_response_is_the_one_in_the_docstring(zeros):
    impulse = (torch.arange(16000) == 8000).double()
    gains, skirt = torch.fft.rfft(F.lowpass_sinc(impulse, 16000, 1000, zeros)).abs(), math.ceil(2000 / zeros)
    assert gains[1000] == pytest.approx(0.5, abs=2e-3)
    assert (gains[: 1000 - skirt] - 1).abs().max() < 0.01
    assert gains[1000 + skirt :].max() < 0.01


@pytest.mark.parametrize("shape", [(), (1,), (3,), (3, 1), (3, 3), (1, 3), (3, 3, 1)], ids=str)
def test_each_row_takes_its_own_cutoff_also_where_the_sizes_are_equal(shape):
    x, cutoffs = torch.randn(3, 3, 3), 1000 + 5000 * torch.rand(shape)
    of_rows = cutoffs.reshape(*shape, *[1] * (3 - len(shape))).expand(3, 3, 1).flatten().tolist()
    want = [F.lowpass_sinc(row, 16000, hz, n_taps=51) for row, hz in zip(x.flatten(0, 1), of_rows, strict=True)]
    assert_near(F.lowpass_sinc(x, 16000, cutoffs, n_taps=51), torch.stack(want).view_as(x), 1e-6)


def test_a_cutoff_out_of_range_is_clamped():
    x, cutoffs = torch.randn(3, 200), torch.tensor([-5.0, 0.0, 9000.0], requires_grad=True)
    y = F.lowpass_sinc(x, 16000, cutoffs, n_taps=31)
    assert_near(y[:2], F.lowpass_sinc(x[:2], 16000, 1e-3, n_taps=31), 1e-6)
    assert_near(y[2], x[2], 1e-6)
    assert torch.autograd.grad(y.square().sum(), cutoffs)[0].tolist() == [0.0] * 3


def test_a_cutoff_can_be_learned():
    x, lowpass = torch.randn(4, 2000), T.LowpassSinc(16000, torch.nn.Parameter(torch.tensor(1000.0)), n_taps=101)
    target, optimizer = F.lowpass_sinc(x, 16000, 1700, n_taps=101), torch.optim.Adam(lowpass.parameters(), 30.0)
    for _ in range(120):
        optimizer.zero_grad()
        (lowpass(x) - target).square().mean().backward()
        optimizer.step()
    assert lowpass.cutoff_freq.item() == pytest.approx(1700, abs=5)


@pytest.mark.parametrize("cutoff", [40, 4])
def test_a_low_cutoff_takes_memory_in_proportion_to_signal_plus_filter(cutoff):
    x, n_taps = torch.randn(2, 200000, requires_grad=True), 8 * 48000 // cutoff
    with Recorder() as recorder, saved_for_backward() as saved:
        F.highpass_sinc(x, 48000, cutoff).sum().backward()
    # A block of the FFT is up to eight times as long as the filter, and its spectrum's gradient is twice its size.
    assert max(recorder.largest, sum(saved)) < 3 * x.nbytes + 16 * len(x) * n_taps * x.element_size()


def test_cutoffs_that_are_a_tensor_follow_the_module_and_keep_their_digits():
    cutoffs, x = torch.tensor([5011.0, 303.0]), torch.randn(2, 300)
    lowpass = T.LowpassSinc(16000, cutoffs, n_taps=51).bfloat16()
    assert torch.equal(lowpass.state_dict()["cutoff_freq"], cutoffs)
    assert torch.equal(lowpass(x), F.lowpass_sinc(x, 16000, cutoffs, n_taps=51))
    assert lowpass.to("meta")(x.to("meta")).is_meta


@pytest.mark.parametrize(("stored", "present"), [(4000.0, 4010.0), ([1000.0, 3008.0], [1001.0, 3001.0])], ids=str)
def test_a_checkpoints_cutoff_is_taken_however_near_it_lies(stored, present):
    source, lowpass = (T.LowpassSinc(16000, torch.tensor(hz), n_taps=51) for hz in (stored, present))
    lowpass.load_state_dict(source.state_dict())
    assert lowpass.cutoff_freq.tolist() == lowpass.double().cutoff_freq.tolist() == stored


@pytest.mark.parametrize("assign", [False, True])
def test_cutoffs_from_the_meta_device_come_from_the_checkpoint(assign):
    def build():
        return T.BandpassSinc(16000, torch.tensor([501.0, 900.0]), torch.tensor(3001.0), n_taps=51)

    source, x = build(), torch.randn(2, 300)
    with torch.device("meta"):
        bandpass = build()
    if not assign:
        assert bandpass.to_empty(device="cpu")(x).isnan().all()
    bandpass.load_state_dict(source.state_dict(), assign=assign)
    assert torch.equal(bandpass.bfloat16()(x), source(x))
