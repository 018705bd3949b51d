"""The catalog is complete, and what it says of kernels is true."""

from operator import attrgetter

import pytest

import sonograd
from sonograd._runtime.fused import OPERATIONS as FUSED
from tests.catalog import CASES, OPERATIONS, for_cases
from tests.catalog.table import TABLES, gradients, page
from tests.measures import Recorder, assert_near


def test_every_export_has_a_record():
    spaces = (
        "functional",
        "transforms",
        "compliance.kaldi",
        "compliance.tts",
        "layers",
        "losses",
        "metrics",
        "presets",
    )
    exports = [f"{space}.{name}" for space in spaces for name in attrgetter(space)(sonograd).__all__]
    assert sorted(operation.name for operation in OPERATIONS) == sorted(exports)


def test_every_kernel_has_a_record():
    assert {name for case in CASES for name in case.kernels} == {name for name, each in FUSED.items() if each.devices}


@pytest.mark.parametrize(
    "table", [pytest.param(each, marks=pytest.mark.slow if each is gradients else ()) for each in TABLES]
)
def test_the_manuals_tables_are_current(table):
    assert all(operation.at_zero for operation in OPERATIONS if operation.cases[0].inputs)
    path, text = page(table)
    assert path.read_text("utf-8") == text, "run: python -m tests.catalog.table"


@for_cases()
def test_kernels_run_where_promised_and_agree_with_the_reference(case, device):
    target, tensors = case.build(device), case.draw(device)
    with Recorder() as fused:
        got = case.run_with_gradients(target, tensors)
    with sonograd.backend("reference"), Recorder() as plain:
        want = case.run_with_gradients(target, tensors)
    names = case.kernels_on(device.type)
    assert fused.kernels == {f"{name}_forward" for name in names} | {
        f"{name}_backward" for name in names if FUSED[name].n_gradients
    }
    assert not plain.kernels
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, case.tolerance)
