"""Putting together the CUDA C++ of an operation for one FFT size."""

import re
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sonograd._kernels.fft_plan import plan

_VALUES_PER_THREAD = 8
_THREADS_PER_BLOCK = 128


class BlockShape(NamedTuple):
    """How the threads of a block are spread over frames."""

    n_frames: int
    threads_per_frame: int


def block_shape(n_fft: int) -> BlockShape:
    """As many frames as about 128 threads can hold, and at least one."""
    threads_per_frame = -(-n_fft // 2 // _VALUES_PER_THREAD)
    return BlockShape(max(_THREADS_PER_BLOCK // threads_per_frame, 1), threads_per_frame)


def _initializer(values: NDArray[np.complex64]) -> str:
    return ", ".join(f"{{{value.real:.8e}f, {value.imag:.8e}f}}" for value in values.tolist())


def kernel_names(text: str) -> list[str]:
    """The entry points that a source defines."""
    return re.findall(r"\b(\w+_kernel)\(", text)


def source(operation: str, n_fft: int) -> str:
    """One translation unit, which includes no header. The FFT's constants are part of it, so none need uploading."""
    radices, twiddles, rotations = plan(n_fft)
    shape = block_shape(n_fft)
    lines = [
        f"constexpr int N_FFT = {n_fft}, FRAME_THREADS = {shape.threads_per_frame}, BLOCK_FRAMES = {shape.n_frames};",
        f"#define FIRST_RADIX {radices[0]}",
        f"#define LATER_RADICES {', '.join(map(str, radices[1:]))}",
        f"#define TWIDDLE_VALUES {_initializer(twiddles)}",
        f"#define ROTATION_VALUES {_initializer(rotations)}",
    ]
    for name in ("cuda/fft.cuh", "cuda/frames.cuh", f"{operation}/kernel.cu"):
        lines += [f'#line 1 "{name}"', files("sonograd._kernels").joinpath(name).read_text("utf-8")]
    return "\n".join(lines)
