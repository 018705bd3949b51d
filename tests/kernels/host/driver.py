"""A stand-in for the CUDA driver, behind the real bindings. It refuses what the real one would, and runs host builds.

It needs a process of its own, with ``driver.cpp`` built as ``libcuda.so.1`` on the library path.
"""

import ctypes
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_long, c_uint, c_void_p
from functools import cache
from inspect import signature
from unittest import mock

import torch

from sonograd._runtime.cuda import launch
from sonograd._runtime.cuda.source import Unit
from tests.kernels.host import built, cuda_for_cpu_tensors

SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE, INVALID_CONTEXT, NOT_FOUND, LAUNCH_FAILED = (
    0,
    1,
    2,
    200,
    201,
    500,
    719,
)

#: The second GPU, so that no zero can pass for its index.
GPU, CONTEXT, STREAM = 1, 101, 301

_Int, _Handle = POINTER(c_int), POINTER(c_long)


class Driver:
    """Each method's annotations are its C types."""

    def __init__(self):
        self.contexts, self.modules, self.functions, self.launched = [], [], [], set()
        #: The source and the image of the last compilation.
        self.compiled = None
        #: What loading and launching answer, if they are to fail.
        self.load_status = self.launch_status = SUCCESS

    def cuInit(self, flags: c_uint):
        return SUCCESS

    def cuDriverGetVersion(self, version: _Int):
        version[0] = 13000
        return SUCCESS

    def cuDeviceGet(self, device: _Int, index: c_int):
        device[0] = index
        return SUCCESS

    def cuDevicePrimaryCtxRetain(self, context: _Handle, device: c_int):
        context[0] = CONTEXT - GPU + device
        return SUCCESS

    def cuCtxPushCurrent(self, context: c_long):
        self.contexts.append(context)
        return SUCCESS

    def cuCtxPopCurrent(self, context: _Handle):
        self.contexts.pop()
        return SUCCESS

    def cuModuleLoadData(self, module: _Handle, address: c_void_p):
        image = self.compiled[1]
        if not image.startswith(b"\x7fELF") or ctypes.string_at(address, len(image)) != image:
            return INVALID_IMAGE
        self.modules.append(self.compiled)
        module[0] = len(self.modules)
        return self.load_status if self.contexts == [CONTEXT] else INVALID_CONTEXT

    def cuModuleGetFunction(self, function: _Handle, module: c_long, name: c_char_p):
        source, image = self.modules[module - 1]
        self.functions.append((source, name.decode()))
        function[0] = len(self.functions)
        return SUCCESS if b".text." + name + b"\0" in image else NOT_FOUND

    def cuLaunchKernel(
        self,
        function: c_long,
        n_blocks: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        n_threads: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared: c_uint,
        stream: c_long,
        parameters: c_void_p,
        extra: c_void_p,
    ):
        if self.contexts != [CONTEXT] or stream != STREAM:
            return INVALID_CONTEXT
        if not 0 < n_blocks < 2**31 or n_threads > 1024 or {grid_y, grid_z, block_y, block_z} != {1} or shared or extra:
            return INVALID_VALUE
        source, name = self.functions[function - 1]
        self.launched.add((source, name))
        fault = built(Unit(source, n_threads), name)(0, n_blocks, n_threads, False, parameters)
        return LAUNCH_FAILED if fault else self.launch_status


@contextmanager
def cuda_through_the_driver():
    """Send CPU tensors to the CUDA kernels by all the steps that a GPU's would take. This works once in a process."""
    driver, compile_image = Driver(), launch.compile_image

    @cache
    def callback(name):
        method = getattr(driver, name)
        return CFUNCTYPE(c_int, *(each.annotation for each in signature(method).parameters.values()))(method)

    @CFUNCTYPE(c_void_p, c_char_p)
    def look_up(name):
        return ctypes.cast(callback(name.decode()), c_void_p).value if hasattr(driver, name.decode()) else None

    def noted(source, capability):
        driver.compiled = source, compile_image(source, capability)
        return driver.compiled[1]

    c_void_p.in_dll(ctypes.CDLL("libcuda.so.1"), "look_up").value = ctypes.cast(look_up, c_void_p).value
    program = cache(lambda unit, device: launch.Program(unit, torch.device("cuda", GPU)))
    with (
        mock.patch("torch.cuda.get_device_capability", return_value=(9, 0)),
        mock.patch.multiple(launch, program=program, compile_image=noted, current_stream={GPU: STREAM}.get),
        cuda_for_cpu_tensors(checked=True),
    ):
        yield driver
