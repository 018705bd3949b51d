"""First order, second order and forward mode agree with finite differences, entry by entry."""

import torch
from torch.autograd import forward_ad

import sonograd
from sonograd.testing import assert_grad
from tests.catalog import for_cases, has_gradient
from tests.catalog.record import weighting
from tests.measures import assert_near


def _positional(case, device, dtype):
    target, tensors = case.build(device, dtype), case.draw(device, dtype)
    floating = case.floating(tensors)

    def function(*values):
        return case.run(target, tensors | dict(zip(floating, values, strict=True)))

    return function, tuple(x.requires_grad_() for x in floating.values())


@for_cases(lambda case: case.has_true_gradient and not case.is_large)
def test_first_and_second_order(case, device):
    target = case.bind(case.build(device, torch.float64))
    assert_grad(lambda tensors: target(**tensors), [case.draw(device, torch.float64)], nondet_tol=0.0)


@for_cases(lambda case: case.has_true_gradient and case.is_large)
def test_first_and_second_order_by_projection(case, device):
    function, inputs = _positional(case, device, torch.float64)
    assert torch.autograd.gradcheck(function, inputs, atol=1e-9, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, atol=1e-9, fast_mode=True)


@for_cases(lambda case: case.has_true_gradient)
def test_forward_mode(case, device):
    function, inputs = _positional(case, device, torch.float64)
    assert torch.autograd.gradcheck(
        function, inputs, check_forward_ad=True, check_backward_ad=False, fast_mode=case.is_large
    )


def _derivatives(case, device):
    """What needs more of a float32 call than one plain backward pass, and so more than a kernel has."""
    function, inputs = _positional(case, device, torch.float32)
    result = function(*inputs)
    live = [x for name, x in zip(case.floating(case.inputs), inputs, strict=True) if name not in case.operation.inert]
    first = torch.autograd.grad(result, live, weighting(result), create_graph=True)
    penalty = sum(gradient.abs().square().sum() for gradient in first) + (result * weighting(result)).real.sum()
    yield from torch.autograd.grad(penalty, live, retain_graph=True)

    two = torch.stack([weighting(result), torch.ones_like(result)])
    yield from torch.autograd.grad(result, live, two, retain_graph=True, is_grads_batched=True)
    yield from torch.vmap(lambda one: torch.autograd.grad(result, live, one, retain_graph=True))(two)
    with forward_ad.dual_level():
        yield forward_ad.unpack_dual(function(*(forward_ad.make_dual(x, weighting(x)) for x in inputs))).tangent


@for_cases(has_gradient)
def test_fast_routes_keep_higher_and_batched_derivatives(case, device):
    got = list(_derivatives(case, device))
    with sonograd.backend("reference"):
        want = list(_derivatives(case, device))
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, case.tolerance)
