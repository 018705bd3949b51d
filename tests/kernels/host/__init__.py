"""Running the CUDA kernels on the CPU, with their own source, launch sizes and arguments, but without the driver."""

import ctypes
import importlib
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import torch

from sonograd._runtime import backend, trust
from sonograd._runtime.fused import OPERATIONS
from tests.kernels.host.fence import fenced

_COMPILE = ["g++", "-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-fno-gnu-unique"]
# An index past the end of a shared array, a misaligned access or an overflow stops the process.
_CHECKS = ["-fsanitize=bounds,alignment,signed-integer-overflow", "-fsanitize-undefined-trap-on-error"]
_SHIM = ["-include", Path(__file__).with_name("shim.h")]
_WATCH = ["-include", Path(__file__).with_name("watch.h"), "-fsanitize=thread", "-nodefaultlibs", "-fno-exceptions"]
_WATCH += ["--param=tsan-instrument-func-entry-exit=0"]
_DTYPES = {
    "float": torch.float32,
    "double": torch.float64,
    "Half": torch.float16,
    "Brain": torch.bfloat16,
    "Complex": torch.complex64,
    "State": torch.float64,
    "Index": torch.int64,
    "Move": torch.uint8,
    "Node": torch.float32,
}


def _compile(source, watched, library):
    command = [*_COMPILE, *_CHECKS, *_SHIM, *(_WATCH if watched else []), "-xc++", "-", "-lgcc", "-o", library]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=False)


@cache
def _why_not_built(watched):
    if shutil.which("g++") is None:
        return "there is none"
    with tempfile.TemporaryDirectory() as folder:
        trial = _compile("", watched, Path(folder, "empty.so"))
    return f"it says {trial.stderr!r}" if trial.returncode else None


def require_compiler(watched=False):
    """Skip unless ``g++`` takes these options. On macOS that name is clang's, which does not."""
    if reason := _why_not_built(watched):
        pytest.skip(f"needs GNU's g++: {reason}")


@cache
def _build(unit, watched):
    exports = "".join(f"\nEXPORT({name})" for name in unit.kernel_names())
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        result = _compile(unit.text + exports, watched, library)
        assert result.returncode == 0, result.stderr
        return ctypes.CDLL(str(library))


def built(unit, name, watched=False):
    """``run(first_block, end_block, n_threads, downwards, parameters)``, which returns what went wrong, if anything."""
    kernel = getattr(_build(unit, watched), f"run_{name}")
    kernel.argtypes, kernel.restype = (*[ctypes.c_uint] * 3, ctypes.c_bool, ctypes.c_void_p), ctypes.c_char_p
    return kernel


def _check_types(unit, name, arguments):
    """The driver copies bytes. An integer in place of a float, or a tensor of another dtype, would be misread."""
    declared = re.search(rf"\b{name}\((.*?)\)", unit.text, re.DOTALL)[1].split(",")
    sample = "".join(re.findall(r"using Sample = (?:struct )?(\w+)", unit.text))
    for declaration, argument in zip(declared, arguments, strict=True):
        kind = declaration.replace("const ", "").replace("Sample", sample).split()[0]
        if kind.endswith("*"):
            assert argument is None or argument.dtype == _DTYPES[kind[:-1]], declaration
        elif kind in ("float", "Index"):
            assert isinstance(argument, float if kind == "float" else int), declaration
        else:
            fields = re.search(rf"struct {kind} {{\s*Index (.*?);", unit.text)[1].split(",")
            assert len(argument) == len(fields), declaration


@contextmanager
def cuda_for_cpu_tensors(checked):
    """Every operation that has CUDA kernels takes them for CPU tensors. The caller sees to their launches."""

    def kernels(operation, device):
        kind = "cuda" if "cuda" in OPERATIONS[operation].devices else "cpu"
        return importlib.import_module(f"sonograd._ops.{operation}.{kind}")

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(backend, "kernels", kernels))
        stack.enter_context(mock.patch.multiple(trust, _faults={}, _warned=set()))
        if not checked:
            stack.enter_context(mock.patch.object(trust, "_find_fault", lambda *key: backend.load(*key) and None))
        for operation in OPERATIONS.values():
            stack.enter_context(mock.patch.object(operation, "devices", {"cpu", *operation.devices}))
        yield


@contextmanager
def cuda_on_host(downwards=False, last_blocks=None, watched=False, checked=False):
    """Send CPU tensors to the CUDA kernels. Threads and blocks take their turns in the given direction.

    Tensors are fenced at the end that the blocks reach last. With ``last_blocks``, only that many at the end of each
    grid are run, and nothing is fenced, since that would copy it. A run that is ``watched`` fails on any race, and is
    slow. Only in one that is ``checked`` is each kernel tried on its first use.
    """
    launch = pytest.importorskip("sonograd._runtime.cuda.launch")
    require_compiler(watched)

    def program(unit, device):
        def run(name, n_blocks, *arguments):
            assert 0 < n_blocks < 2**31, "the driver would refuse this grid"
            _check_types(unit, name, arguments)
            begin = 0 if last_blocks is None else max(n_blocks - last_blocks, 0)
            with ExitStack() as stack:
                if last_blocks is None:
                    arguments = [
                        stack.enter_context(fenced(x, downwards)) if torch.is_tensor(x) else x for x in arguments
                    ]
                parameters = launch.Parameters(arguments)
                fault = built(unit, name, watched)(begin, n_blocks, unit.n_threads, downwards, parameters.address)
            assert fault is None, f"{name}: {fault.decode()}"

        return mock.Mock(launch=run)

    with mock.patch.object(launch, "program", program), cuda_for_cpu_tensors(checked):
        yield
