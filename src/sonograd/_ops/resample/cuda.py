"""Resampling on CUDA: one launch of ``kernel.cu``, and going backward another that transposes the weights."""

import torch
from torch import Tensor

from sonograd._ops.resample import count_transposed_taps
from sonograd._ops.resample.lines import cut_lines
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.source import THREADS_PER_BLOCK, Unit, plain_unit
from sonograd._runtime.fused import Call

_BLOCK_LINES, _BLOCK_OUTPUTS = 64, 32
_UNIT = plain_unit("resample", f"constexpr int BLOCK_LINES = {_BLOCK_LINES}, BLOCK_OUTPUTS = {_BLOCK_OUTPUTS};")


def units(dtype: torch.dtype) -> list[Unit]:
    """The source, which serves every pair of rates."""
    return [_UNIT]


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    signal, kernel, n_in, n_out, length = call
    # The last block of a line may be partly idle, which matters little once there are several.
    lines = cut_lines(signal, n_in, n_out, length, 4 * _BLOCK_OUTPUTS)
    n_blocks = -(-lines.n_lines // _BLOCK_LINES) * -(-lines.n_out // _BLOCK_OUTPUTS)
    launch(_UNIT, "forward_kernel", n_blocks, outputs, signal, kernel, *kernel.shape, lines)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    signal, kernel, n_in, n_out, _ = call
    transposed = kernel.new_empty(n_in, count_transposed_taps(kernel, n_in, n_out))
    n_blocks = -(-transposed.numel() // THREADS_PER_BLOCK)
    launch(_UNIT, "transpose_kernel", n_blocks, transposed, *transposed.shape, kernel, *kernel.shape)
    forward((upstream, transposed, n_out, n_in, signal.shape[1]), gradient)
