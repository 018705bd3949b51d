"""The audit finds each planted fault, at its line, and nothing else."""

import pytest

from tests.audit.faulty import FAULTY
from tests.audit.sound import SOUND


@pytest.mark.parametrize("specimen", FAULTY, ids=str)
def test_a_fault_is_found(specimen):
    report = specimen.audit()
    assert {finding.check for finding in report.findings} == set(specimen.checks), str(report)
    first = report.findings[0]
    assert specimen.says in first.message
    if first.check in ("backward", "silence", "device") or specimen.marked_line():
        assert first.location == specimen.marked_line(), str(report)


def _marked(specimen):
    return pytest.param(specimen, marks=pytest.mark.torchscript if str(specimen) == "scripted" else ())


@pytest.mark.parametrize("specimen", [_marked(each) for each in SOUND], ids=str)
def test_sound_code_is_clean(specimen):
    report = specimen.audit()
    assert report.ok, str(report)
    assert report.skipped.keys() == set(specimen.skipped), str(report)
