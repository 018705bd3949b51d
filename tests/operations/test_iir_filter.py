"""``IIRFilter`` keeps its coefficients exact, where other modules keep tables."""

import pytest
import torch
from torch import nn

from sonograd.functional import lfilter
from sonograd.transforms import IIRFilter
from tests.measures import assert_near

A, B = [1.0, -1.9999, 0.999901], [1e-3, 2e-3, 1e-3]  # rounded to float32, this is another filter


def _exact(waveform):
    a, b = (torch.tensor(values, dtype=torch.float64, device=waveform.device) for values in (A, B))
    return lfilter(waveform, a, b, clamp=False)


def test_it_is_scipys_filter_and_never_clips():
    signal = pytest.importorskip("scipy.signal")
    (b, a), waveform = signal.butter(2, 10, "highpass", fs=48000), 3 * torch.randn(2, 48000)
    assert_near(IIRFilter(a, b)(waveform), signal.lfilter(b, a, waveform.double().numpy()), 1e-6)


def test_no_cast_rounds_the_coefficients(device):
    module, waveform = IIRFilter(A, B).half().bfloat16().to(device, torch.float32), torch.randn(9000, device=device)
    assert module.a_coeffs.tolist() == A
    assert torch.equal(module(waveform), _exact(waveform))


def test_it_keeps_a_copy():
    a = torch.tensor(A, dtype=torch.float64)
    module = IIRFilter(a, B)
    a.zero_()
    assert module.a_coeffs.tolist() == A


def test_a_checkpoint_loads_with_or_without_the_coefficients():
    module = IIRFilter([1.0, -1.9999, 0.9999], B)
    module.load_state_dict(IIRFilter(A, B).state_dict())
    module.load_state_dict({})
    assert module.a_coeffs.tolist() == A


def test_it_is_built_on_the_meta_device(device):
    with torch.device("meta"):
        of_lists, of_tensors = IIRFilter(A, B), IIRFilter(torch.tensor(A), torch.tensor(B))
    of_tensors.to_empty(device=device).load_state_dict(of_lists.to_empty(device=device).state_dict())
    waveform = torch.randn(99, device=device)
    assert torch.equal(of_tensors(waveform), _exact(waveform))


def test_left_behind_it_says_how_to_move_it():
    with pytest.raises(RuntimeError, match=r"a_coeffs is on cpu; move it with module.to\('meta'\)"):
        IIRFilter(A, B)(torch.empty(9, device="meta"))


def test_parameters_train(device):
    a, b = nn.Parameter(torch.tensor([1.0, -0.5])), nn.Parameter(torch.tensor([0.5, 0.2]))
    module, waveform = IIRFilter(a, b).to(device, torch.float64), torch.randn(50, dtype=torch.float64, device=device)
    assert list(module.parameters()) == [a, b]
    got, want = (torch.autograd.grad(y.sum(), [a, b]) for y in (module(waveform), lfilter(waveform, a, b, False)))
    assert all(map(torch.equal, got, want))
