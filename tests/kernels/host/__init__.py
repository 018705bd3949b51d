"""Running the CUDA kernels on the CPU, with their own source, launch sizes and arguments, but without the driver."""

import ctypes
import importlib
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import torch

from sonograd._kernels import dispatch
from tests.kernels.host.fence import fenced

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
def cuda_on_host(downwards=False, last_blocks=None):
    """Send CPU tensors to the CUDA kernels. Threads and blocks take their turns in the given direction.

    Tensors are fenced at the end that the blocks reach last. With ``last_blocks``, only that many at the end of each
    grid are run, and nothing is fenced, since that would copy it.
    """
    launch = pytest.importorskip("sonograd._kernels.cuda.launch")
    if shutil.which("g++") is None:
        pytest.skip("needs g++")

    def program(unit, device):
        def run(name, n_blocks, *arguments):
            kernel = getattr(_build(unit), f"run_{name}")
            kernel.argtypes, kernel.restype = (
                (ctypes.c_uint, ctypes.c_uint, ctypes.c_uint, ctypes.c_bool, ctypes.c_void_p),
                ctypes.c_bool,
            )
            begin = 0 if last_blocks is None else max(n_blocks - last_blocks, 0)
            with ExitStack() as stack:
                if last_blocks is None:
                    arguments = [
                        stack.enter_context(fenced(x, downwards)) if torch.is_tensor(x) else x for x in arguments
                    ]
                pointers = stack.enter_context(launch.parameters(arguments))
                assert kernel(begin, n_blocks, unit.n_threads, downwards, pointers), "a barrier was skipped"

        return mock.Mock(launch=run)

    def kernels(operation, device):
        return importlib.import_module(f"sonograd._kernels.{operation}.cuda")

    with (
        mock.patch.object(launch, "program", program),
        mock.patch.object(dispatch, "kernels", kernels),
        mock.patch.object(dispatch, "_failures", {}),
    ):
        yield
