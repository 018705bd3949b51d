"""Checkpoints load with or without tables, and a table that the user has changed stays changed."""

import pytest
import torch

from tests.catalog import each_operation, for_cases, has_tables
from tests.measures import assert_near, error

with_tables = for_cases(has_tables, quick=each_operation)


def _changed(table):
    return table * torch.linspace(0.5, 1.5, table.numel(), device=table.device).view(table.shape)


def _parameters(module):
    """What a checkpoint without tables holds."""
    return dict(module.named_parameters())


def _assert_same_tables(module, other):
    for a, b in zip(module.buffers(), other.buffers(), strict=True):
        assert (a.dtype, a.device) == (b.dtype, b.device)
        assert torch.equal(a, b)


@with_tables
@pytest.mark.parametrize("stored", [None, torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_checkpoint_of_any_precision_or_none_gives_exact_tables(case, stored, dtype, device):
    tables = case.build(dtype=torch.float64).named_buffers()
    module = case.build(device, dtype)
    stored_tables = {name: table.to(stored) for name, table in tables} if stored else {}
    module.load_state_dict(_parameters(module) | stored_tables, strict=True)
    _assert_same_tables(module, case.build(device, dtype))


@with_tables
@pytest.mark.parametrize("keep_tables", [True, False])
def test_a_checkpoint_is_assigned_to_a_module_on_meta(case, keep_tables):
    module = case.build("meta")
    module.load_state_dict(case.build().state_dict() if keep_tables else _parameters(case.build()), assign=True)
    _assert_same_tables(module, case.build())


@for_cases(has_tables, lambda case: not case.operation.inert, quick=each_operation)
@pytest.mark.parametrize("how", ["assigned", "copied", "loaded", "trained"])
def test_a_changed_table_is_used_and_survives_casts(case, how, device):
    tensors = case.draw(device)
    for name, table in case.build(device).named_buffers():
        module, changed = case.build(device), _changed(table)
        path, _, attribute = name.rpartition(".")
        if how == "copied":
            module.get_buffer(name).copy_(changed)
        elif how == "loaded":
            module.load_state_dict(_parameters(module) | {name: changed})
        else:
            setattr(module.get_submodule(path), attribute, torch.nn.Parameter(changed) if how == "trained" else changed)
        got = case.run(module, tensors)
        assert error(got, case.run(case.build(device), tensors)) > 1e-4

        if how == "trained":
            assert torch.autograd.grad(got.abs().sum(), module.get_parameter(name))[0].any()
        else:
            module.half().load_state_dict(_parameters(module))
        assert_near(case.run(module.double(), tensors), got, 0.0)


@with_tables
def test_even_a_slight_edit_survives_a_cast(case):
    module = case.build()
    module.load_state_dict(case.build().state_dict())
    edited = [table.mul_(1 + 1e-6).double() for table in module.buffers()]
    assert all(map(torch.equal, module.double().buffers(), edited))


@with_tables
def test_a_table_of_another_size_is_refused(case):
    module = case.build()
    for name, table in module.named_buffers():
        with pytest.raises(RuntimeError, match=f"size mismatch for {name}"):
            module.load_state_dict({name: torch.cat([table, table])})
