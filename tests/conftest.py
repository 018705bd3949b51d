"""Fixtures for all tests. Only PyTorch and pytest are needed here, so that the GPU tests run on a bare machine."""

import contextlib
import os

import pytest
import torch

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


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]
    if not hasattr(torch.jit, "script"):
        for item in items:
            if item.get_closest_marker("torchscript"):
                item.add_marker(pytest.mark.skip(reason="this PyTorch has no TorchScript"))


def _forbid_skip(report, excused):
    if os.environ.get("CI") and report.skipped and not excused:
        report.outcome, report.longrepr = (
            "failed",
            f"only tests that need a GPU or TorchScript may skip in CI: {report.longrepr}",
        )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    may_skip = item.get_closest_marker("gpu") or item.get_closest_marker("torchscript")
    return _forbid_skip(report, may_skip or hasattr(report, "wasxfail"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield), excused=False)
