"""Loading compiled kernels onto a GPU, and launching them on PyTorch's current stream."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import torch
from cuda.bindings import driver
from torch import Tensor

from sonograd._runtime.cuda.compile import checked, compile_image
from sonograd._runtime.cuda.source import Unit

#: A tensor or ``None`` is passed as a pointer, a float as ``float``, an integer as ``long long``, and a tuple as a
#: struct of those.
Argument: TypeAlias = Tensor | float | int | tuple[int, ...] | None


def _to_c(argument: Argument) -> Any:
    if argument is None or isinstance(argument, Tensor):
        return ctypes.c_void_p(None if argument is None else argument.data_ptr())
    if isinstance(argument, tuple):
        return (ctypes.c_longlong * len(argument))(*argument)
    return ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_longlong(argument)


@contextmanager
def parameters(arguments: Sequence[Argument]) -> Iterator[int]:
    """The address of an array of pointers to the arguments, as the driver takes them."""
    values = [_to_c(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    yield ctypes.addressof(pointers)


class Program:
    """The kernels of one translation unit on one GPU."""

    def __init__(self, unit: Unit, device: torch.device) -> None:
        major, minor = torch.cuda.get_device_capability(device)
        image = compile_image(unit.text, 10 * major + minor)
        self._device = device
        self._n_threads = unit.n_threads
        checked(driver.cuInit(0))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(device.index))))
        with self._entered():
            module = checked(driver.cuModuleLoadData(image))
            # The driver may put off loading a kernel until it is asked for. Now is when a failure has a fallback.
            self._kernels = {
                name: checked(driver.cuModuleGetFunction(module, name.encode())) for name in unit.kernel_names()
            }

    @contextmanager
    def _entered(self) -> Iterator[None]:
        # PyTorch works in the primary context too, but the calling thread may have another current, or none yet.
        checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def launch(self, name: str, n_blocks: int, *arguments: Argument) -> None:
        """Queue the kernel ``name``, and return without waiting for it."""
        stream = driver.CUstream(torch.cuda.current_stream(self._device).cuda_stream)
        with self._entered(), parameters(arguments) as pointers:
            grid, block = (n_blocks, 1, 1), (self._n_threads, 1, 1)
            checked(driver.cuLaunchKernel(self._kernels[name], *grid, *block, 0, stream, pointers, 0))


@cache
def program(unit: Unit, device: torch.device) -> Program:
    """The program, which is compiled and loaded on first use."""
    return Program(unit, device)


def launch(unit: Unit, name: str, n_blocks: int, result: Tensor, *arguments: Argument) -> None:
    """Queue a kernel on the device of its first argument. A tensor that it only reads may have any strides."""
    dense = (x.contiguous() if isinstance(x, Tensor) else x for x in arguments)
    program(unit, result.device).launch(name, n_blocks, result, *dense)
