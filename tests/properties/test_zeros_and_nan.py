"""Silence gives finite results and gradients, and a NaN is never lost."""

import pytest
import torch

import sonograd
from tests.catalog import for_cases, has_gradient, is_static


def _mostly_silent(x):
    return x * (torch.arange(x.shape[-1], device=x.device) < x.shape[-1] // 4)


def _scaled(level, *marks):
    return pytest.param(lambda x: x * level, id=f"{level:g}", marks=marks)


QUIETENERS = [
    pytest.param(torch.zeros_like, id="silence"),
    pytest.param(_mostly_silent, id="partly silent", marks=pytest.mark.slow),
    *(_scaled(level, pytest.mark.slow) for level in (1e-10, 1e-15, 1e-20, 1e-24, 1e-40)),
]


@for_cases(lambda case: case.names("signal"))
@pytest.mark.parametrize("quieten", QUIETENERS)
def test_quiet_input_stays_finite(case, quieten, device):
    target, signals = case.build(device), case.names("signal")
    for quiet in {tuple(signals), *((name,) for name in signals)}:
        tensors = {name: quieten(x) if name in quiet else x for name, x in case.draw(device).items()}
        for backend in ("kernel", "reference"):
            # Anomaly detection also finds a NaN that is made and then masked.
            with sonograd.backend(backend), torch.autograd.set_detect_anomaly(True):
                results = case.run_with_gradients(target, tensors)
            assert all(x.isfinite().all() for x in results), (quiet, backend)


@for_cases(lambda case: case.is_loss and len(case.names("signal")) == 2)
def test_a_perfect_estimate_has_no_loss(case, device):
    tensors, (estimate, target) = case.draw(device), case.names("signal")
    loss, *gradients = case.run_with_gradients(case.build(device), tensors | {target: tensors[estimate]})
    assert loss.abs().max() < 1e-6 if case.operation.is_zero_if_equal else loss.max() < -60
    assert all(gradient.isfinite().all() for gradient in gradients)


@for_cases(has_gradient, is_static, lambda case: "log_probs" not in case.inputs)  # alignment refuses NaN
def test_nan_reaches_every_result_that_depends_on_it(case, device):
    target, tensors = case.build(device), case.draw(device)
    plain = case.run(target, tensors)
    for name in case.floating(tensors).keys() - case.operation.inert:
        x, reached = tensors[name], 0
        for place in {0, x.numel() // 3, x.numel() // 2, x.numel() - 1}:
            nudged, spoilt = x.clone(), x.clone()
            nudged.view(-1)[place] -= 100 * x.view(-1)[place].real.sign()
            spoilt.view(-1)[place] = torch.nan
            depends = case.run(target, tensors | {name: nudged}) != plain
            assert case.run(target, tensors | {name: spoilt})[depends].isnan().all(), name
            reached += depends.sum()
        assert reached > 0
