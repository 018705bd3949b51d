"""Loading compiled kernels onto a GPU, and launching them on PyTorch's current stream."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import torch
from cuda.bindings import driver, nvrtc
from torch import Tensor

from sonograd._core.modes import current_stream
from sonograd._runtime.cuda.compile import checked, compile_image
from sonograd._runtime.cuda.source import Unit

#: A tensor or ``None`` is passed as a pointer, a float as ``float``, an integer as ``long long``, and a tuple as a
#: struct of those.
Argument: TypeAlias = Tensor | float | int | tuple[int, ...] | None


def _to_c(argument: Argument) -> Any:
    if isinstance(argument, int):
        return ctypes.c_longlong(argument)
    if isinstance(argument, float):
        return ctypes.c_float(argument)
    if isinstance(argument, tuple):
        return (ctypes.c_longlong * len(argument))(*argument)
    return ctypes.c_void_p(None if argument is None else argument.data_ptr())


class Parameters:
    """Arguments as the driver takes them: the ``address`` of an array of pointers, which is valid while this lives."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._values = [_to_c(argument) for argument in arguments]
        self._pointers = array("Q", map(ctypes.addressof, self._values))
        self.address = self._pointers.buffer_info()[0]


class Program:
    """The kernels of one translation unit on one GPU."""

    def __init__(self, unit: Unit, device: torch.device) -> None:
        major, minor = torch.cuda.get_device_capability(device)
        image = compile_image(unit.text, 10 * major + minor)
        self._index, self._n_threads = device.index, unit.n_threads
        checked(driver.cuInit(0))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(device.index))))
        module = self._call(driver.cuModuleLoadData, image)
        # The driver may put off loading a kernel until it is asked for. Now is when a failure has a fallback.
        self._kernels = {
            name: self._call(driver.cuModuleGetFunction, module, name.encode()) for name in unit.kernel_names()
        }

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # PyTorch works in the primary context too, but the calling thread may have another current, or none yet.
        checked(driver.cuCtxPushCurrent(self._context))
        try:
            return checked(function(*arguments))
        finally:
            driver.cuCtxPopCurrent()

    def launch(self, name: str, n_blocks: int, *arguments: Argument) -> None:
        """Queue the kernel ``name``, and return without waiting for it."""
        stream, parameters = driver.CUstream(current_stream(self._index)), Parameters(arguments)
        grid, block = (n_blocks, 1, 1), (self._n_threads, 1, 1)
        self._call(driver.cuLaunchKernel, self._kernels[name], *grid, *block, 0, stream, parameters.address, 0)


@cache
def program(unit: Unit, device: torch.device) -> Program:
    """The program, which is compiled and loaded on first use."""
    return Program(unit, device)


def launch(unit: Unit, name: str, n_blocks: int, result: Tensor, *arguments: Argument) -> None:
    """Queue a kernel on the device of its first argument. A tensor that it only reads may have any strides."""
    dense = [x if x is None or isinstance(x, (int, float, tuple)) else x.contiguous() for x in arguments]
    program(unit, result.device).launch(name, n_blocks, result, *dense)


def versions() -> str:
    """Those of the driver's CUDA and of NVRTC, for a bug report."""
    major, minor = divmod(checked(driver.cuDriverGetVersion()) // 10, 100)
    return f"driver for CUDA {major}.{minor}, NVRTC {'.'.join(map(str, checked(nvrtc.nvrtcVersion())))}"
