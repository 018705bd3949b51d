"""The balancer."""

import copy

import pytest
import torch

from sonograd.losses import Balancer
from tests.measures import Recorder, assert_near

WEIGHTS = {"square": 3.0, "sum": 1.0, "unused": 100.0}


def _step(balancer, values):
    leaf = values.clone().requires_grad_()
    output = 1 * leaf
    loss = balancer.backward({"sum": 1e4 * output.float().sum(), "square": output.float().square().sum() / 2}, output)
    return loss, leaf.grad


@pytest.mark.parametrize("per_batch_item", [True, False])
def test_gradients_are_divided_by_running_means_of_their_norms(per_batch_item, device):
    balancer, norms = Balancer(WEIGHTS, total_norm=2.0, ema_decay=0.5, per_batch_item=per_batch_item, monitor=True), []
    for step in range(3):
        x = (1 + step) * torch.randn(4, 1, 9, device=device)
        norms.append(x.norm(dim=2).mean() if per_batch_item else x.norm())
        mean = sum(norm * 2**i for i, norm in enumerate(norms)) / (2 ** len(norms) - 1)
        of_sum = 3 if per_batch_item else 6
        loss, gradient = _step(balancer, x)
        assert_near(gradient, 1.5 * x / mean + 0.5 / of_sum, 1e-6)
        assert_near(loss, 0.75 * x.square().sum() / mean + 0.5 * x.sum() / of_sum, 1e-5)
        assert_near(balancer.metrics["ratio_square"], mean / (mean + 1e4 * of_sum), 1e-5)


def test_without_balancing_the_weights_multiply():
    x = torch.randn(2, 5)
    assert_near(_step(Balancer(WEIGHTS, balance_grads=False), x)[1], 3 * x + 1e4, 1e-7)


def test_state_survives_checkpoints_casts_and_a_bad_step():
    balancer, resumed, x = Balancer(WEIGHTS), Balancer(dict(reversed(WEIGHTS.items()))), torch.randn(2, 5)
    _step(balancer, 7 * x)
    resumed.bfloat16().load_state_dict(balancer.state_dict())
    spoilt = copy.deepcopy(balancer)
    _step(spoilt, torch.full((2, 5), torch.inf))
    want = _step(balancer, x)[1]
    assert torch.equal(_step(resumed, x)[1], want)
    assert_near(_step(spoilt, x)[1], want, 1e-6)


@pytest.mark.parametrize("x", [torch.zeros(2, 5), torch.full((2, 5), 1e-24), torch.ones(0, 5), torch.ones(5).half()])
def test_any_output_gives_a_finite_gradient(x):
    assert all(result.isfinite().all() for result in _step(Balancer(WEIGHTS), x))


def test_it_follows_its_input_and_never_waits():
    with Recorder() as recorder:
        assert _step(Balancer(WEIGHTS), torch.ones(2, 5, device="meta"))[1].is_meta
    assert not recorder.mixed_devices


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda y: {"other": y.sum()}, r"names from weights, \['square', 'sum', 'unused'\], but got 'other'"),
        (lambda y: {"sum": y}, r"losses\['sum'\] must be a single value, but got the shape \[3\]"),
        (lambda y: {"sum": y.detach().sum()}, "must depend on output"),
        (lambda y: {}, "losses must hold at least one"),
    ],
)
def test_bad_losses(make, message):
    output = torch.ones(3, requires_grad=True) * 1
    with pytest.raises(ValueError, match=message):
        Balancer(WEIGHTS).backward(make(output), output)


def test_bad_weights():
    with pytest.raises(ValueError, match=r"weights\['a'\] must be at least 0, but got -1"):
        Balancer({"a": -1})


def test_a_loss_without_a_gradient_has_no_share():
    output = torch.ones(3, requires_grad=True) * 1
    assert Balancer(WEIGHTS).backward({"sum": 5 + 0 * output.sum()}, output) == 0


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # the compiler looks at it for any input that is no leaf
def test_a_compiled_loss_as_the_manual_has_it():
    torch.compiler.reset()
    balancer, loss = Balancer(WEIGHTS), torch.compile(lambda y: y.exp().square().sum(), backend="aot_eager")
    with torch._functorch.config.patch(donated_buffer=False):
        for length in (8, 7):
            output = 1 * (leaf := torch.zeros(length, requires_grad=True))
            balancer.backward({"square": loss(output)}, output)
            assert (leaf.grad > 0).all()
