"""What reaches the CUDA driver through the real bindings, as seen by a stand-in for it."""

import subprocess
from pathlib import Path

import pytest

from tests.kernels.host import require_compiler
from tests.measures import run_python

SCRIPT = """
from types import SimpleNamespace
import torch
from sonograd._runtime.cuda.launch import program
from sonograd._runtime.cuda.source import fft_unit

torch.cuda.get_device_capability = lambda device: (9, 0)
torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=300 + device.index)
for n_blocks in (70000, 0):
    loaded = program(fft_unit("griffin_lim", 400), torch.device("cuda", 1))
    loaded.launch("forward_kernel", n_blocks, torch.ones(1), 2**40, 0.5, (6, -7))
"""
LAUNCH = "launch 201, grid {} 1 1, block 125 1 1, shared 0, stream 301, extra 0, arguments 1 1099511627776 0.5 -7"


@pytest.mark.slow
def test_load_launch_and_failure(tmp_path):
    pytest.importorskip("cuda.bindings")
    require_compiler()
    source = Path(__file__).parent / "host" / "driver.cpp"
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    result = run_python("-c", SCRIPT, LD_LIBRARY_PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert result.stdout.splitlines() == [
        *("push 101", "load ELF", "get forward_kernel", "get backward_kernel", "pop"),
        *("push 101", LAUNCH.format(70000), "pop"),
        *("push 101", LAUNCH.format(0), "pop"),
    ], result.stderr
    assert "RuntimeError: a call into CUDA failed with CUDA_ERROR_INVALID_VALUE" in result.stderr
