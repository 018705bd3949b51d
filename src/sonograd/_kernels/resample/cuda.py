"""Resampling on CUDA: one launch of ``kernel.cu``, and going backward another that transposes the weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sonograd._kernels.cuda import launch
from sonograd._kernels.cuda.source import THREADS_PER_BLOCK, Unit, plain_unit
from sonograd._kernels.resample.lines import cut_lines
from sonograd._kernels.resample.reference import count_transposed_taps

_BLOCK_LINES, _BLOCK_OUTPUTS = 64, 32


def unit() -> Unit:
    """The source, which serves every pair of rates."""
    return plain_unit("resample", f"constexpr int BLOCK_LINES = {_BLOCK_LINES}, BLOCK_OUTPUTS = {_BLOCK_OUTPUTS};")


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile and load the kernels."""
    launch.program(unit(), device)


def resample_forward(signal: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor:
    """``interpolate_reference`` of contiguous float32 tensors."""
    # The last block of a line may be partly idle, which matters little once there are several.
    lines = cut_lines(signal, n_in, n_out, length, 4 * _BLOCK_OUTPUTS)
    n_blocks = -(-lines.n_lines // _BLOCK_LINES) * -(-lines.n_out // _BLOCK_OUTPUTS)
    outputs = signal.new_empty(len(signal), length)
    launch.program(unit(), signal.device).launch(
        "forward_kernel", n_blocks, outputs, signal, kernel, *kernel.shape, lines
    )
    return outputs


def resample_backward(upstream: Tensor, kernel: Tensor, n_in: int, n_out: int, length: int) -> Tensor:
    """The gradient of a signal of ``length`` samples."""
    transposed = kernel.new_empty(n_in, count_transposed_taps(kernel, n_in, n_out))
    arguments = transposed, *transposed.shape, kernel, *kernel.shape
    launch.program(unit(), kernel.device).launch(
        "transpose_kernel", -(-transposed.numel() // THREADS_PER_BLOCK), *arguments
    )
    return resample_forward(upstream, transposed, n_out, n_in, length)
