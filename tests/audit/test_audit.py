"""The audit's own promises: selection, the report, and that it leaves no trace."""

import json
import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import sonograd
from sonograd.testing import Finding, audit
from tests.audit import faulty

ALL = "backward detached gradcheck gradgradcheck silence determinism device mutation batch autocast".split()  # noqa: SIM905


def test_checks_and_skip_select():
    x = torch.randn(2, 9)
    assert audit(torch.tanh, x).passed == ALL
    assert audit(torch.tanh, [x], checks=["batch", "device", "silence"], skip=["device"]).passed == ["silence", "batch"]
    assert audit(torch.tanh, (x,), checks="batch").passed == ["batch"]
    assert audit(faulty.scales_its_input, x, skip=["mutation"]).ok


def test_what_cannot_run_is_skipped_with_its_reason():
    report = audit(faulty.divides_in_place, torch.randn(400))
    assert report.skipped.keys() == {"gradcheck", "gradgradcheck", "silence", "batch"}
    assert "the backward pass fails" in report.skipped["gradcheck"]
    assert sorted([*report.passed, *report.skipped, report.findings[0].check]) == sorted(ALL)
    assert all(f"Skipped {check}: {reason}" in str(report) for check, reason in report.skipped.items())


def test_no_result_is_not_a_finite_one():
    report = audit(lambda x: None, torch.randn(2, 9), checks=["silence", "autocast", "determinism"])
    assert (report.passed, set(report.skipped.values())) == ([], {"the result holds no tensor"})


def test_what_the_stand_in_cannot_run_is_not_passed():
    def function(x):
        assert x.device.type in ("cpu", "cuda"), "unknown device"
        return x + 1

    report = audit(function, torch.randn(3), checks=["device"])
    assert report.passed if torch.cuda.is_available() else "unknown device" in report.skipped["device"]


def test_the_forms_of_a_report():
    report = audit(faulty.logarithm, torch.randn(2, 400))
    (finding,) = report.findings
    assert not report.ok
    assert f"silence at {finding.location}" in str(report)
    written = json.loads(report.to_json())
    assert [Finding(**fields) for fields in written.pop("findings")] == [finding]
    assert written == {"ok": False, "passed": report.passed, "skipped": {}}
    with pytest.raises(AssertionError, match="1 finding:\nsilence at"):
        report.raise_for_findings()
    assert audit(torch.tanh, torch.randn(3)).raise_for_findings() is None


def test_an_input_that_requires_a_gradient_is_no_target():
    def loss(estimate, target):
        return (estimate - target.detach()).square().mean()

    (finding,) = audit(loss, [torch.randn(9), torch.randn(9, requires_grad=True)]).findings
    assert finding.check == "detached"


def test_memory_that_was_never_written():
    def delay(x):
        y = torch.empty_like(x)
        y[:, 1:] = x[:, :-1]
        return y

    (finding,) = audit(delay, torch.randn(2, 40), checks=["determinism"]).findings
    assert "never written" in finding.message


def test_the_users_line_is_preferred_to_a_librarys():
    def function(x):
        return sonograd.functional.spectrogram(x, 0, torch.ones(8), 8, 4, 8, 2.0, False)

    (finding,) = audit(function, torch.randn(2, 40)).findings
    assert (finding.check, finding.location) == ("device", f"{__file__}:{function.__code__.co_firstlineno + 1}")


class _Untidy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
        self.calls, self.total, self.generator = [], torch.zeros(()), torch.Generator()

    def forward(self, x, offset):
        self.calls.append(x)
        self.total += torch.rand((), generator=self.generator)
        return self.layers(x.mul_(random.random()) + offset.add_(np.random.rand()))


@pytest.mark.parametrize("form", [lambda m: m, lambda m: m.forward, partial, lambda m: lambda *a, **k: m(*a, **k)])
def test_nothing_is_left_changed(form, device):
    def state():
        tensors = [*model.state_dict().values(), model.total, model.generator.get_state(), x, offset]
        flags = torch.backends.mkldnn.enabled, torch.backends.cudnn.deterministic, torch.autocast.__init__
        generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
        modes = [part.training for part in model.modules()]
        return [(t.dtype, t.device, t.requires_grad, t.tolist()) for t in tensors], flags, generators, modes

    model, x, offset = _Untidy().to(device), torch.randn(4, 3, device=device), torch.ones(3, device=device)
    x.requires_grad_()
    before = state()
    report = audit(form(model), x, kwargs={"offset": offset})
    assert ([finding.check for finding in report.findings], report.skipped) == (["mutation", "mutation"], {})
    assert state() == before
    assert not model.calls
    assert all(t.grad is None for t in (x, *model.parameters()))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.autograd.set_detect_anomaly])
def test_the_callers_mode_does_not_matter(mode):
    with mode(True) if mode is not torch.no_grad else mode():
        report = audit(nn.Sequential(nn.Linear(9, 9), nn.ReLU()), torch.randn(2, 9))
        (finding,) = audit(faulty.magnitude_by_root, torch.randn(2, 400)).findings
    assert report.passed == ALL
    assert "SqrtBackward" in finding.message


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"fn_or_module": 3}, TypeError, "must be callable, but got int"),
        ({"inputs": 1.0}, TypeError, "inputs must be a tensor"),
        ({"checks": ["silense"]}, ValueError, "checks may name backward, .* but got 'silense'"),
        ({"skip": ["speed"]}, ValueError, "skip may name"),
        ({"checks": []}, ValueError, "must leave a check"),
        ({"fn_or_module": nn.Linear(5, 5)}, ValueError, "fails on the inputs as they are: RuntimeError: .* shapes"),
    ],
)
def test_wrong_calls(changes, error, message):
    with pytest.raises(error, match=message):
        audit(**{"fn_or_module": torch.tanh, "inputs": torch.ones(2, 3), **changes})


@pytest.mark.gpu
def test_a_real_gpu_is_used():
    def function(x):
        return x * torch.ones(x.shape, device="cpu" if x.device.type == "cuda" else x.device)

    (finding,) = audit(function, torch.randn(2, 9), checks=["device"]).findings
    assert "On the GPU" in finding.message


class _Drifts(nn.Module):
    calls_left = 0  # on the class, where no copy keeps its own

    def forward(self, x):
        _Drifts.calls_left -= 1
        return x * (1 if _Drifts.calls_left >= 0 else 2)


@pytest.mark.parametrize("n_calls", range(1, 15))
def test_runs_that_agree_by_luck_are_no_leak(n_calls):
    _Drifts.calls_left = n_calls
    assert audit(_Drifts(), torch.randn(2, 9), checks="batch").ok
