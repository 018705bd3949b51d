"""Fixtures for all tests. Only PyTorch and pytest are needed here, so that the GPU tests run on a bare machine."""

import contextlib
import os
import traceback
import warnings

import pytest
import torch

import sonograd

with contextlib.suppress(ImportError):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.fixture(params=["cpu", *[pytest.param("cuda", marks=pytest.mark.gpu)] * torch.cuda.is_available()])
def device(request):
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _own_warnings_are_errors(monkeypatch):
    """A filter cannot tell them, since each side puts its warnings down to its caller, which may be the other."""
    show = warnings.showwarning

    def raise_or_show(warning, *details):
        issuer = next(frame for frame in traceback.extract_stack()[-2::-1] if "warnings.py" not in frame.filename)
        if issuer.filename.startswith(sonograd.__path__[0]) and "warnings.warn(" in issuer.line:
            raise warning
        show(warning, *details)

    monkeypatch.setattr(warnings, "showwarning", raise_or_show)


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]
    for item in items:
        if item.get_closest_marker("torchscript") and not hasattr(torch.jit, "script"):
            item.add_marker(pytest.mark.skip(reason="this PyTorch has no TorchScript"))
        if item.get_closest_marker("recent") and torch.__version__ < "2.11":
            item.add_marker(pytest.mark.skip(reason="needs PyTorch 2.11"))


def _forbid_skip(report, excused):
    if os.environ.get("CI") and report.skipped and not excused:
        report.outcome, report.longrepr = (
            "failed",
            f"only tests that need a GPU or another PyTorch may skip in CI: {report.longrepr}",
        )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    may_skip = any(map(item.get_closest_marker, ("gpu", "recent", "torchscript")))
    return _forbid_skip(report, may_skip or hasattr(report, "wasxfail"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield), excused=False)
