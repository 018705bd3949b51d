"""Any leading axes, and items that do not see each other."""

import torch

from tests.catalog import for_cases, has_batch, is_static
from tests.measures import assert_near


def _map_batched(case, tensors, function, roles=("signal", "side", "lengths")):
    return tensors | {name: function(tensors[name]) for name in case.names(*roles)}


def _is_reduced(case):
    return case.is_loss and case.options.get("reduction") != "none"


@for_cases(is_static, has_batch)
def test_an_empty_batch(case, device):
    target, tensors = case.build(device), case.draw(device)
    result, *gradients = case.run_with_gradients(target, _map_batched(case, tensors, lambda x: x[:0]))
    assert result.shape == (() if _is_reduced(case) else (0, *case.run(target, tensors).shape[1:]))
    assert not any(x.any() for x in (result, *gradients))


@for_cases(is_static, has_batch, lambda case: case.operation.has_leading_axes and "axis" not in case.options)
def test_more_leading_axes(case, device):
    target, tensors = case.build(device), case.draw(device)
    got = case.run(target, _map_batched(case, tensors, lambda x: x[:, None, None], ("signal", "side")))
    want = case.run(target, tensors)
    if case.pools_batch and case.options.get("top_db"):  # it pools the last three axes, and the batch is no longer one
        want = torch.cat([case.run(target, _map_batched(case, tensors, lambda x, i=i: x[i, None])) for i in (0, 1)])
    assert_near(got.reshape(want.shape), want, case.tolerance)


@for_cases(lambda case: not case.pools_batch and not _is_reduced(case), is_static, has_batch)
def test_an_item_ignores_a_loud_neighbour(case, device):
    target, tensors, others = case.build(device), case.draw(device), case.draw(device, seed=1)
    loud = {name: torch.stack([tensors[name][0], 1e4 * others[name][1]]) for name in case.names("signal")}
    assert torch.equal(case.run(target, tensors | loud)[0], case.run(target, tensors)[0])


@for_cases(lambda case: not case.pools_batch and _is_reduced(case))
def test_a_loss_reduces_its_items_own_losses(case, device):
    target = case.build(device)
    tensors = _map_batched(case, case.draw(device), lambda x: torch.stack([x[0], 100 * x[1]]), ("signal",))
    alone = torch.stack([case.run(target, _map_batched(case, tensors, lambda x, i=i: x[i, None])) for i in (0, 1)])
    want = alone.sum() if case.options.get("reduction") == "sum" else alone.mean()
    assert_near(case.run(target, tensors), want, 1e-6)
