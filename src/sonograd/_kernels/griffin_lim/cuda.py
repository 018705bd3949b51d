"""Griffin-Lim's projection and its gradient on CUDA: one launch of ``kernel.cu`` for each."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sonograd._kernels.cuda import launch
from sonograd._kernels.cuda.sharing import parts_to_write
from sonograd._kernels.cuda.source import fft_unit
from sonograd._kernels.layout import lay_out


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile and load the kernels of each size."""
    for n_fft in sizes:
        launch.program(fft_unit("griffin_lim", n_fft), device)


def _launch(
    name: str, first: Sequence[Tensor], signal: Tensor, magnitude: Tensor, window: Tensor, n_fft: int, hop_length: int
) -> None:
    layout = lay_out(signal.shape[1], n_fft, hop_length, len(window))
    n_parts = parts_to_write(layout, len(signal), n_fft, len(window))
    arguments = n_parts, signal, magnitude, layout, window, len(window)
    launch.program(fft_unit("griffin_lim", n_fft), signal.device).launch(
        name, len(signal) * n_parts, *first, *arguments
    )


def projection_forward(signal: Tensor, magnitude: Tensor, window: Tensor, n_fft: int, hop_length: int) -> Tensor:
    """The sum of the windowed frames, for contiguous float32 tensors."""
    summed = signal.new_zeros(signal.shape)
    _launch("forward_kernel", [summed], signal, magnitude, window, n_fft, hop_length)
    return summed


def projection_backward(
    upstream: Tensor, signal: Tensor, magnitude: Tensor, window: Tensor, n_fft: int, hop_length: int
) -> tuple[Tensor, Tensor]:
    """The gradients of the signal and of the magnitude, given that of the sum."""
    gradient, of_magnitude = signal.new_zeros(signal.shape), signal.new_empty(magnitude.shape)
    _launch("backward_kernel", [gradient, of_magnitude, upstream], signal, magnitude, window, n_fft, hop_length)
    return gradient, of_magnitude
