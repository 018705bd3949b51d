"""A call changes nothing, cares nothing for strides, and gives the same bits each time."""

import pytest
import torch

from tests.catalog import each_operation, for_cases, is_static
from tests.measures import Recorder, assert_near

#: Operations that add up floats in whatever order their threads arrive. The meta device takes a GPU's route.
ATOMIC = {
    "cpu": {"index_put", "_index_put_impl", "put"},
    "meta": {"index_add", "scatter_add", "put", "reflection_pad1d_backward", "replication_pad1d_backward"},
}


@for_cases()
def test_same_call_same_bits(case, device):
    target, tensors = case.build(device), case.draw(device)
    assert all(map(torch.equal, case.run_with_gradients(target, tensors), case.run_with_gradients(target, tensors)))


@for_cases(is_static, quick=each_operation)
@pytest.mark.parametrize("kind", ATOMIC)
def test_no_atomics(case, kind):
    target, tensors = case.build(kind), case.draw(kind)
    with Recorder() as recorder:
        case.run_with_gradients(target, tensors)
    assert not ATOMIC[kind] & {name.rstrip("_") for name in recorder.names}


@for_cases()
def test_inputs_are_left_alone_and_results_are_new(case, device):
    tensors = case.draw(device)
    for result in case.run_with_gradients(case.build(device), tensors):
        if not case.reads_values:  # a trimmed clip is a view
            result.detach().zero_()
    assert all(torch.equal(tensors[name], x) for name, x in case.draw(device).items())


@for_cases(lambda case: case.is_module)
def test_forward_leaves_the_module_alone(case, device):
    def contents():
        return [
            (name, id(value), getattr(value, "_version", None))
            for part in module.modules()
            for name, value in (vars(part) | dict(part.named_buffers())).items()
        ]

    module = case.build(device)
    before = contents()
    case.run_with_gradients(module, case.draw(device))
    case.run(module, case.draw(device, torch.float64))
    assert contents() == before


@for_cases()
def test_any_strides(case, device):
    def scattered(x):
        reverse = tuple(reversed(range(x.dim())))
        x = torch.stack([x.permute(reverse)] * 2, -1)[..., 1].permute(reverse)
        return x.conj().resolve_conj().conj()  # a complex one also gets the lazy conjugate bit

    target, tensors = case.build(device), case.draw(device)
    got = case.run_with_gradients(target, {name: scattered(x) for name, x in tensors.items()})
    for a, b in zip(got, case.run_with_gradients(target, tensors), strict=True):
        assert_near(a, b, case.tolerance)
