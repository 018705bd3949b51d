"""Every operator through NVRTC, the real bindings and a stand-in for the driver, in a process of its own."""

import subprocess
import warnings
from pathlib import Path

import pytest
import torch

import sonograd
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import OPERATIONS
from sonograd._runtime.trial import worst_error
from tests.kernels.calls import CALLS, step
from tests.kernels.host import require_compiler
from tests.measures import Recorder, run_python

stand_in = pytest.importorskip("tests.kernels.host.driver")


def _with_gradient(operation, arguments, backend):
    with sonograd.backend(backend):
        result = operation.run(*arguments)
    if not result.requires_grad:
        return [result]
    return [result, *torch.autograd.grad(result, arguments[0], result.detach(), retain_graph=True)]


def every_operator(driver):
    for name, operation in OPERATIONS.items():
        if "cuda" in operation.devices:
            arguments = operation.sample(Draw(operation.dtypes[0], n_rows=3, n_steps=20))
            with Recorder() as recorder:
                got = _with_gradient(operation, arguments, "kernel")
            assert f"{name}_forward" in recorder.kernels
            assert worst_error(got, _with_gradient(operation, arguments, "reference")) < 1e-4, name
    assert {name for _, name in driver.launched} == {name for _, name in driver.functions}
    assert not driver.contexts
    assert stand_in.launch.versions().startswith("driver for CUDA 13.0, NVRTC 1")


def _is_fused(name):
    with Recorder() as recorder:
        step(CALLS[name]("cpu"), torch.randn(2, 40000))
    return bool(recorder.kernels)


def failures(driver):
    with sonograd.backend("auto"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        driver.load_status = stand_in.OUT_OF_MEMORY
        assert not any(_is_fused("mel") for _ in range(2))
        driver.load_status = stand_in.SUCCESS
        assert _is_fused("mel")
        driver.launch_status = stand_in.LAUNCH_FAILED
        assert not any(_is_fused(name) for name in ("STFT", "resampling"))
        driver.launch_status = stand_in.SUCCESS
        assert not _is_fused("STFT")
    memory, launch = (str(each.message) for each in caught)
    assert "CUDA_ERROR_OUT_OF_MEMORY" in memory
    assert "CUDA_ERROR_LAUNCH_FAILED" in launch
    assert not driver.contexts


@pytest.mark.slow
@pytest.mark.parametrize("check", ["every_operator", "failures"])
def test_through_the_driver(check, tmp_path):
    require_compiler()
    source = Path(__file__).parent / "host" / "driver.cpp"
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    script = f"from {__name__} import *\nwith stand_in.cuda_through_the_driver() as driver: {check}(driver)"
    result = run_python("-c", script, LD_LIBRARY_PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "Exception ignored" not in result.stderr  # which is all that becomes of one in a callback
