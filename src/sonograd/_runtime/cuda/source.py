"""Putting together the CUDA C++ of an operation."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sonograd._runtime.fft_plan import plan

_VALUES_PER_THREAD = 8
THREADS_PER_BLOCK = 128

#: What a sample of each dtype is in CUDA C++. ``samples.cuh`` defines the last two.
SAMPLE_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.float16: "struct Half",
    torch.bfloat16: "struct Brain",
}


class Unit(NamedTuple):
    """One translation unit, which includes no header, and the threads of a block that its kernels expect."""

    text: str
    n_threads: int

    def kernel_names(self) -> list[str]:
        """The entry points."""
        return re.findall(r"\b(\w+_kernel)\(", self.text)


class BlockShape(NamedTuple):
    """How the threads of a block are spread over frames."""

    n_frames: int
    threads_per_frame: int


def block_shape(n_fft: int) -> BlockShape:
    """As many frames as about 128 threads can hold, and at least one."""
    threads_per_frame = -(-n_fft // 2 // _VALUES_PER_THREAD)
    return BlockShape(max(THREADS_PER_BLOCK // threads_per_frame, 1), threads_per_frame)


def _initializer(values: NDArray[np.complex64]) -> str:
    return ", ".join(f"{{{value.real:.8e}f, {value.imag:.8e}f}}" for value in values.tolist())


def _assemble(operation: str, n_threads: int, preamble: list[str], headers: Sequence[str]) -> Unit:
    lines = [f"constexpr int BLOCK_THREADS = {n_threads};", *preamble]
    for name in ("_runtime/cuda/index.cuh", *headers, f"_ops/{operation}/kernel.cu"):
        lines += [f'#line 1 "{name}"', files("sonograd").joinpath(name).read_text("utf-8")]
    return Unit("\n".join(lines), n_threads)


@cache
def plain_unit(operation: str, preamble: str, *headers: str, n_threads: int = THREADS_PER_BLOCK) -> Unit:
    """The source of an operation that needs no FFT."""
    return _assemble(operation, n_threads, [preamble], headers)


@cache
def fft_unit(operation: str, n_fft: int, preamble: str = "", *headers: str) -> Unit:
    """The source of an operation for one size of FFT, whose constants are part of it, so that none need uploading."""
    radices, twiddles, rotations = plan(n_fft)
    shape = block_shape(n_fft)
    lines = [
        f"constexpr int N_FFT = {n_fft}, FRAME_THREADS = {shape.threads_per_frame}, BLOCK_FRAMES = {shape.n_frames};",
        f"#define FIRST_RADIX {radices[0]}",
        f"#define LATER_RADICES {', '.join(map(str, (*radices[1:], 1)))}",
        f"#define TWIDDLE_VALUES {_initializer(twiddles)}",
        f"#define ROTATION_VALUES {_initializer(rotations)}",
        preamble,
    ]
    headers = "_runtime/cuda/approximate.cuh", "_runtime/cuda/fft.cuh", "_runtime/cuda/frames.cuh", *headers
    return _assemble(operation, shape.n_frames * shape.threads_per_frame, lines, headers)
