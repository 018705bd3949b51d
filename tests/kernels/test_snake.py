"""The Snake kernels against float64, at the edges of their tiles, in half precision and for extreme parameters."""

import copy

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd._runtime import sine
from sonograd.layers import AntiAliased, Snake
from tests.catalog.record import weighting
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_near, error, saved_for_backward


def _layer(filters, beta=True, log_scale=True):
    snake = Snake(3, beta=beta, log_scale=log_scale)
    for parameter in snake.parameters():
        parameter.data += 0.3 * torch.randn(3)
    if filters is None:
        return snake
    layer = AntiAliased(snake, *filters)
    for taps in layer.buffers():  # symmetric taps would hide a filter that runs backwards
        taps.mul_(1 + 0.3 * torch.randn_like(taps))
    return layer


def _step(layer, x, *lengths):
    x = x.detach().requires_grad_()
    result = layer(x, *lengths)
    return [result.detach(), *torch.autograd.grad(result, [x, *layer.parameters()], weighting(result))]


def _truth(layer, x, *lengths):
    with sonograd.backend("reference"):
        return _step(copy.deepcopy(layer).cpu().double(), x.cpu().double(), *lengths)


def _assert_all_near(got, want, tolerance):
    for a, b in zip(got, want, strict=True):
        assert float((a.cpu() - b).abs().max()) <= tolerance * float(b.abs().max())


@pytest.mark.parametrize("filters", [None, (2, 12), (1, 4), (2, 5), (3, 17), (8, 64)], ids=str)
@pytest.mark.parametrize("options", [(True, True), (False, False)], ids=["beta", "alpha"])
def test_every_length_around_the_edges_of_a_tile(filters, options, route):
    layer = _layer(filters, *options).to(route)
    for length in (1, 2, 3, 7, 15, 16, 17, 247, 248, 249, 250, 251, 252, 254, 257, 1024, 1027, 1028, 2052):
        x = torch.randn(2, 3, length, device=route)
        with Recorder() as recorder:
            got = _step(layer, x)
        assert recorder.kernels == {"snake_forward", "snake_backward"}
        _assert_all_near(got, _truth(layer, x), 2e-5)


@pytest.mark.parametrize("filters", [None, (2, 12), (3, 17)], ids=str)
def test_items_that_end_anywhere(filters, route):
    layer, lengths = _layer(filters, True, False).to(route), torch.tensor([0, 1, 5, 248, 249, 251, 497, 1025, 1100])
    x = torch.randn(9, 3, 1100).masked_fill(torch.arange(1100) >= lengths[:, None, None], torch.nan).to(route)
    _assert_all_near(_step(layer, x, lengths), _truth(layer, x, lengths), 2e-5)


@pytest.mark.parametrize("filters", [None, (2, 12)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_is_read_saved_and_written_as_it_is(filters, dtype, route):
    layer = _layer(filters).to(route)
    for length in (5, 333):
        x = torch.randn(2, 3, length, device=route).to(dtype)
        x[0, 0, 0], x[1, 1, -1], x[1, 2] = torch.nan, torch.inf, 1e-6 * x[1, 2]
        leaf, wide = x.clone().requires_grad_(), x.float().requires_grad_()
        with saved_for_backward() as sizes:
            got = layer(leaf)
        assert x.nbytes <= sum(sizes) < x.nbytes + 200
        upstream, want = weighting(got), layer(wide)
        pairs = (
            (got, want),
            (*torch.autograd.grad(got, leaf, upstream), *torch.autograd.grad(want, wide, upstream.float())),
        )
        for a, b in pairs:
            torch.testing.assert_close(a, b.to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("size", [1e2, 2.5e4, 1e6, 1e12, 1e30])
def test_large_arguments_are_reduced_exactly(size, route):
    """With a frequency of 2 the argument has no rounding of its own, and the slope is ``1 + sin(4 x)``."""
    x = (size * torch.randn(1, 1, 4000, device=route)).requires_grad_()
    result = F.snake(x, torch.tensor([2.0], device=route))
    assert float((torch.autograd.grad(result.sum(), x)[0] - 1 - (4 * x.double()).sin()).abs().max().detach()) < 5e-7
    assert error(result, x.double() + (2 * x.double()).sin().square() / 2) < 1e-7


def test_a_large_sample_changes_no_bit_of_its_neighbours(route):
    x, alpha = torch.randn(1, 1, 64, device=route), torch.ones(1, device=route)
    assert torch.equal(
        F.snake(x.index_fill(2, torch.tensor(0, device=route), 1e9), alpha)[..., 1:], F.snake(x, alpha)[..., 1:]
    )


@pytest.mark.parametrize("filters", [None, (2, 12)], ids=str)
@pytest.mark.parametrize("tiny", [0.0, 1e-44, 1e-30, 1e-19, 1e-9, 1e-4])
def test_a_frequency_may_pass_through_zero(filters, tiny, route):
    layer, x = _layer(filters, False, False).to(route), 3 * torch.randn(2, 3, 50, device=route)
    next(layer.parameters()).data.copy_(torch.tensor([tiny, -tiny, -1e-9]))
    _assert_all_near(_step(layer, x), _truth(layer, x), 1e-5)


@pytest.mark.parametrize("wanted", range(3))
def test_each_gradient_alone(wanted, route):
    layer, x = _layer((2, 12)).to(route), torch.randn(2, 3, 40, device=route)
    want = _step(layer, x)[1 + wanted]
    leaf = [x, *layer.requires_grad_(False).parameters()][wanted].requires_grad_()
    result = layer(x)
    assert torch.equal(torch.autograd.grad(result, leaf, weighting(result))[0], want)


def test_filters_too_long_for_the_kernel_take_the_reference():
    layer, x = _layer((2, 66)), torch.randn(2, 3, 40)
    with sonograd.backend("kernel"), Recorder() as recorder:
        got = _step(layer, x)
    assert "snake_forward" not in recorder.kernels
    assert_near(got[1], _truth(layer, x)[1], 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_the_cuda_source_has_no_race_in_any_kind_of_tile(dtype):
    layer, x = _layer((2, 12)), torch.randn(3, 3, 900).to(dtype)
    with sonograd.backend("kernel"), cuda_on_host(watched=True):
        got = _step(layer, x, [900, 249, 0])
    _assert_all_near(got, _truth(layer, x, [900, 249, 0]), 20 * torch.finfo(dtype).eps)


def test_the_large_parts_of_pi_have_exact_multiples_even_without_a_fused_product():
    turns = torch.arange(round(sine.LARGEST_ANGLE / torch.pi) + 1.0)
    for part in sine.PI_PARTS[:2]:
        assert torch.equal((turns * part).double(), turns.double() * part)
