"""The catalog is complete, and what it says of kernels is true."""

from operator import attrgetter
from pathlib import Path

import sonograd
from tests.catalog import OPERATIONS, for_cases
from tests.catalog.table import page
from tests.measures import Recorder, assert_near


def test_every_export_has_a_record():
    spaces = ("functional", "transforms", "compliance.kaldi", "compliance.tts", "losses", "presets")
    exports = [f"{space}.{name}" for space in spaces for name in attrgetter(space)(sonograd).__all__]
    assert sorted(operation.name for operation in OPERATIONS) == sorted(exports)


def test_the_manuals_table_is_current():
    assert all(operation.at_zero for operation in OPERATIONS if operation.cases[0].inputs)
    path = Path(__file__).parents[2] / "docs" / "gradients.md"
    assert path.read_text("utf-8") == page(), "run: python -m tests.catalog.table > docs/gradients.md"


@for_cases()
def test_kernels_run_where_promised_and_agree_with_the_reference(case, device):
    target, tensors = case.build(device), case.draw(device)
    with Recorder() as fused:
        got = case.run_with_gradients(target, tensors)
    with sonograd.backend("reference"), Recorder() as plain:
        want = case.run_with_gradients(target, tensors)
    passes = {"forward"} if "log_probs" in case.inputs else {"forward", "backward"}  # a path has no gradient
    assert {name.rpartition("_")[2] for name in fused.kernels} == (passes if device.type in case.kernels else set())
    assert not plain.kernels
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, case.tolerance)
