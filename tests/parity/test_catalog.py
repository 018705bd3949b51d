"""Signatures, attributes, checkpoints, values and gradients are those of torchaudio and auraloss."""

import inspect
from dataclasses import replace
from operator import attrgetter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import sonograd
from tests.catalog import CASES, OPERATIONS
from tests.measures import assert_near

pytestmark = pytest.mark.recent

torchaudio, auraloss, _ = map(pytest.importorskip, ("torchaudio", "auraloss", "librosa"))  # auraloss's mel is librosa's
ORACLE = SimpleNamespace(**vars(torchaudio), losses=SimpleNamespace(**vars(auraloss.freq) | vars(auraloss.time)))
COMPARABLE = [case for case in CASES if case.has_oracle and not case.is_python]


def _parameters(function):
    return [(each.name, each.default, each.kind) for each in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("space", ["functional", "transforms", "compliance.kaldi"])
def test_no_name_is_missing(space):
    assert set(attrgetter(space)(torchaudio).__all__) <= set(attrgetter(space)(sonograd).__all__)


@pytest.mark.parametrize("name", ["load", "save"])
def test_signatures_of_loading_and_saving(name):
    want = _parameters(getattr(torchaudio, name))
    assert _parameters(getattr(sonograd, name))[: len(want)] == want


@pytest.mark.parametrize(
    "operation", [each for each in OPERATIONS if each.is_borrowed], ids=lambda operation: operation.name
)
def test_signatures_only_add_options_at_the_end(operation):
    ours, theirs = operation.find(), operation.find(ORACLE)
    for a, b in [(ours, theirs), *([(ours.forward, theirs.forward)] if operation.cases[0].is_module else [])]:
        got, want = _parameters(a), _parameters(b)
        assert got[: len(want)] == want
        assert all(default in (None, False) or name == "clamp" for name, default, _ in got[len(want) :])


@pytest.mark.parametrize("case", [case for case in COMPARABLE if case.is_module], ids=str)
def test_attributes_and_checkpoints(case):
    ours, theirs = case.build(), case.build(library=ORACLE)
    for name, value in vars(theirs).items():
        if torch.is_tensor(value):
            assert_near(getattr(ours, name), value, 1e-6)
        elif not name.startswith("_"):
            assert getattr(ours, name) == value, name
    for name, child in theirs.named_children():
        assert type(getattr(ours, name)).__name__ == type(child).__name__

    assert ours.state_dict().keys() == theirs.state_dict().keys()
    ours.load_state_dict(case.build(library=ORACLE).state_dict(), strict=True)
    assert all(map(torch.equal, ours.double().buffers(), case.build(dtype=torch.float64).buffers()))


@pytest.mark.parametrize("case", [case for case in CASES if case.is_python and case.has_oracle], ids=str)
def test_values_that_are_not_tensors(case):
    got, want = (case.run(case.build(library=library), {}) for library in (sonograd, ORACLE))
    assert got == pytest.approx(want, rel=1e-14) if isinstance(want, float) else repr(got) == repr(want)


@pytest.mark.parametrize("case", COMPARABLE, ids=str)
@pytest.mark.parametrize("backend", ["kernel", "reference"])
def test_values_in_float32(case, backend):
    with sonograd.backend(backend):
        got, want = (case.run(case.build(library=library), case.draw()) for library in (sonograd, ORACLE))
    assert got.dtype == want.dtype
    assert_near(got, want, case.tolerance)


@pytest.mark.parametrize(
    "case", [case for case in COMPARABLE if case.inputs and case.oracle_has_gradient and not case.discrete], ids=str
)
@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad:UserWarning:torchaudio")
def test_values_and_gradients_in_float64_given_the_same_tables(case):
    ours, theirs = (case.build(dtype=torch.float64, library=library) for library in (sonograd, ORACLE))
    for name, table in ours.named_buffers() if case.is_module else ():
        path, _, attribute = name.rpartition(".")
        if table.shape == getattr(theirs.get_submodule(path), attribute).shape:
            getattr(theirs.get_submodule(path), attribute).data = table
        else:  # their dense resampling kernel
            ours.load_state_dict(theirs.state_dict())
    tensors = case.draw(dtype=torch.float64)
    for got, want in zip(*(case.run_with_gradients(target, tensors) for target in (ours, theirs)), strict=True):
        assert_near(got, want, case.operation.oracle_error)


@pytest.mark.parametrize("case", [case for case in COMPARABLE if not case.is_loss], ids=str)
@pytest.mark.parametrize("wrap", [torch.tensor, lambda value: np.array(value)[()]], ids=["tensor", "NumPy"])
@pytest.mark.filterwarnings("ignore")
def test_a_setting_may_be_a_tensor_or_a_numpy_scalar_wherever_the_oracle_takes_one(case, wrap):
    want = case.run(case.build(), case.draw())
    for name in (name for name, value in case.options.items() if type(value) in (int, float)):
        changed = replace(case, options=case.options | {name: wrap(case.options[name])})
        try:
            changed.run(changed.build(library=ORACLE), case.draw())
        except (TypeError, ValueError, RuntimeError, AttributeError, IndexError):
            continue
        assert_near(changed.run(changed.build(), case.draw()), want, 1e-4)
