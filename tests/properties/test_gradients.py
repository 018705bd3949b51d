"""First order, second order and forward mode agree with finite differences, on every route."""

from functools import partial

import pytest
import torch

import sonograd
from sonograd.testing import assert_grad
from tests.catalog import for_cases, has_gradient, none
from tests.catalog.derivatives import CHECKS, forward_mode, positional
from tests.catalog.record import weighting
from tests.measures import Recorder, assert_near


@for_cases(lambda case: case.has_true_gradient)
@pytest.mark.parametrize("check", CHECKS)
def test_along_random_directions(case, check, device):
    assert check(*positional(case, device, torch.float64))


@for_cases(lambda case: case.has_true_gradient and not case.is_large, quick=none)
def test_first_and_second_order_entry_by_entry(case, device):
    target = case.bind(case.build(device, torch.float64))
    assert_grad(lambda tensors: target(**tensors), [case.draw(device, torch.float64)], nondet_tol=0.0)


@for_cases(lambda case: case.has_true_gradient and not case.is_large, quick=none)
def test_forward_mode_entry_by_entry(case, device):
    assert forward_mode(*positional(case, device, torch.float64), fast_mode=False)


def _live(case, inputs):
    return [x for name, x in zip(case.floating(case.inputs), inputs, strict=True) if name not in case.operation.inert]


@for_cases(has_gradient)
def test_a_batched_backward_pass_gives_what_separate_ones_give(case, device):
    function, inputs = positional(case, device, torch.float32)
    result, live = function(*inputs), _live(case, inputs)

    def pull(upstream, **options):
        return torch.autograd.grad(result, live, upstream, retain_graph=True, **options)

    two = torch.stack([weighting(result), torch.ones_like(result)])
    want = [torch.stack(each) for each in zip(*map(pull, two), strict=True)]
    for batched in (pull(two, is_grads_batched=True), torch.vmap(pull)(two)):
        for a, b in zip(batched, want, strict=True):
            assert_near(a, b, case.tolerance)


def _penalty(case, function, inputs):
    """Something that depends on the first gradient, so that its own gradient takes the second derivative."""
    result = function(*inputs)
    first = torch.autograd.grad(result, _live(case, inputs), weighting(result), create_graph=True)
    return sum(gradient.abs().square().sum() for gradient in first) + (result * weighting(result)).real.sum()


def _penalty_gradients(case, device):
    function, inputs = positional(case, device, torch.float32)
    return torch.autograd.grad(_penalty(case, function, inputs), _live(case, inputs))


def _drawn_alike(draw, *sizes, dtype=torch.float32, **options):
    return draw(*sizes, dtype=torch.complex128 if dtype.is_complex else torch.float64, **options).to(dtype)


@for_cases(lambda case: case.has_true_gradient and case.kernels)
def test_the_second_derivative_of_a_call_that_took_a_kernel(case, device, monkeypatch):
    for name in ("rand", "randn"):  # the two precisions draw different numbers from one seed
        monkeypatch.setattr(torch, name, partial(_drawn_alike, getattr(torch, name)))
    with Recorder() as recorder:
        got = _penalty_gradients(case, device)
    assert {f"{name}_forward" for name in case.kernels_on(device.type)} <= recorder.kernels
    with sonograd.backend("reference"):
        for a, b in zip(got, _penalty_gradients(case, device), strict=True):
            assert_near(a, b, case.tolerance)

    # Along its own gradient, the penalty rises by that gradient's norm. No second derivative is taken to see this.
    function, inputs = positional(case, device, torch.float64)
    norm, step = sum(x.abs().double().square().sum() for x in got).sqrt(), 1e-7
    directions = dict(zip(map(id, _live(case, inputs)), got, strict=True))
    after, before = (
        _penalty(case, function, [x + sign * step / norm * directions.get(id(x), 0) for x in inputs])
        for sign in (1, -1)
    )
    assert_near(norm, (after - before) / (2 * step), 10 * case.tolerance)
