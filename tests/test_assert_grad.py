"""``assert_grad`` passes what is right, fails what is wrong, and leaves no trace."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from sonograd.testing import assert_grad


def _square(backward):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, upstream):
            return backward(*ctx.saved_tensors, upstream)

    return Square.apply


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_square(lambda x, upstream: x * upstream), "the first derivative is wrong"),
        (_square(lambda x, upstream: 2 * x.detach() * upstream), "the second derivative is wrong"),
        (lambda x: {"right": x.sin(), "cut off": x.detach()}, "the first derivative is wrong"),
        (torch.Tensor.detach, "no floating-point result is connected"),
        (lambda x: x[:0], "or all are empty"),
        (torch.Tensor.long, "no floating-point result is connected"),
    ],
)
def test_faults_are_found_even_without_grad_mode(function, message):
    with torch.inference_mode(), pytest.raises(AssertionError, match=message):
        assert_grad(function, torch.randn(3))


def test_nondet_tol_is_passed_on():
    generator = torch.Generator().manual_seed(0)
    noisy = _square(lambda x, upstream: upstream * (2 * x + 1e-13 * torch.rand(3, generator=generator)))
    assert_grad(noisy, torch.randn(3), nondet_tol=1e-9)
    with pytest.raises(AssertionError, match="not reentrant"):
        assert_grad(noisy, torch.randn(3))


def test_arguments_are_widened_or_passed_through():
    def function(real, pair, index, label, *, scale):
        seen.add((real.dtype, pair[0].dtype, pair[1], index.dtype, label, scale.dtype))
        return real.mul_(2)[index] * scale, [pair[0].exp(), torch.ones(1), index], None

    seen, real = set(), torch.ones(3, dtype=torch.bfloat16)
    inputs = [real, (torch.randn(2, dtype=torch.complex64), 7), torch.tensor([0, 2]), "label"]
    assert_grad(function, inputs, kwargs={"scale": torch.ones(())})
    assert seen == {(torch.float64, torch.complex128, 7, torch.int64, "label", torch.float64)}
    assert real.tolist() == [1, 1, 1]
    assert not real.requires_grad


class _Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
        self.mix = nn.Parameter(torch.randn(3, 2, dtype=torch.complex64))
        self.derived = 2 * self.mix

    def forward(self, x, offset=0.0):
        return (1j * self.layers(x) + offset) @ self.mix * random.random() * np.random.rand()


@pytest.mark.parametrize("form", [lambda m: m, lambda m: m.forward, lambda m: partial(m, offset=torch.ones(()))])
def test_a_random_module_with_state_is_left_as_it_was(form, device):
    def state():
        generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
        return generators, {name: (x.dtype, x.tolist()) for name, x in model.state_dict().items()}

    model, x = _Model().to(device), torch.randn(4, 3, device=device)
    target = form(model)
    before = state()
    assert_grad(target, x)
    assert state() == before
    assert all(parameter.grad is None for parameter in model.parameters())


def test_state_that_moves_with_each_call_is_no_fault():
    layer, generator = nn.utils.spectral_norm(nn.Linear(3, 3)), torch.Generator().manual_seed(0)
    layer.loose = torch.randn(3, 3)
    before = layer.weight_u.clone(), generator.get_state()

    def function(module, x, generator):
        return module(x) @ module.loose * torch.rand(3, generator=generator)

    assert_grad(function, [layer, torch.randn(2, 3)], kwargs={"generator": generator})
    assert all(map(torch.equal, before, (layer.weight_u, generator.get_state())))


def test_wrong_calls():
    with pytest.raises(TypeError, match=r"inputs must be a tensor, or a list or tuple .* but got float"):
        assert_grad(torch.sin, 1.0)
    with pytest.raises(ValueError, match="none to differentiate"):
        assert_grad(torch.sin, torch.arange(3))
