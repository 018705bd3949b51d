"""Running the CUDA kernels on the CPU, with their own source, launch sizes and arguments, but without the driver."""

import ctypes
import importlib
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from sonograd._kernels import dispatch

_COMPILE = ["g++", "-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-fno-gnu-unique"]
# An index past the end of a shared array, or an overflow, stops the process.
_CHECKS = ["-fsanitize=bounds,signed-integer-overflow", "-fsanitize-undefined-trap-on-error"]


@cache
def _build(unit):
    exports = "".join(f"\nEXPORT({name})" for name in unit.kernel_names())
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = [*_COMPILE, *_CHECKS, "-include", Path(__file__).with_name("shim.h"), "-xc++", "-", "-o", library]
        subprocess.run(command, input=unit.text + exports, text=True, check=True)
        return ctypes.CDLL(str(library))


@contextmanager
def cuda_on_host(downwards=False):
    """Send CPU tensors to the CUDA kernels. Threads and blocks take their turns in the given direction."""
    launch = pytest.importorskip("sonograd._kernels.cuda.launch")
    if shutil.which("g++") is None:
        pytest.skip("needs g++")

    def program(unit, device):
        def run(name, n_blocks, *arguments):
            kernel = getattr(_build(unit), f"run_{name}")
            kernel.argtypes, kernel.restype = (
                (ctypes.c_uint, ctypes.c_uint, ctypes.c_bool, ctypes.c_void_p),
                ctypes.c_bool,
            )
            with launch.parameters(arguments) as pointers:
                assert kernel(n_blocks, unit.n_threads, downwards, pointers), "a barrier was skipped"

        return mock.Mock(launch=run)

    def kernels(operation, device):
        return importlib.import_module(f"sonograd._kernels.{operation}.cuda")

    with (
        mock.patch.object(launch, "program", program),
        mock.patch.object(dispatch, "kernels", kernels),
        mock.patch.object(dispatch, "_failures", {}),
    ):
        yield
