"""The moments and their gradient on CUDA: one launch of ``kernel.cu`` for each resolution and direction."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sonograd._kernels.cuda import launch
from sonograd._kernels.cuda.sharing import parts_to_read, parts_to_write
from sonograd._kernels.cuda.source import fft_unit
from sonograd._kernels.layout import Layout, lay_out
from sonograd._kernels.stft_loss.fields import from_fields
from sonograd._kernels.stft_loss.reference import N_MOMENTS, Resolution


def _program(n_fft: int, device: torch.device) -> launch.Program:
    return launch.program(fft_unit("stft_loss", n_fft), device)


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile and load the kernels of each size."""
    for n_fft in sizes:
        _program(n_fft, device)


def _settings(resolution: Resolution, layout: Layout) -> tuple[launch.Argument, ...]:
    floors = resolution.power_floor, resolution.log_floor, resolution.log_offset
    return layout, resolution.window, len(resolution.window), *floors, resolution.squared


def stft_loss_forward(estimate: Tensor, target: Tensor, lengths: Tensor | None, *fields: list[Any]) -> Tensor:
    """``moments_reference`` of contiguous float32 signals."""
    resolutions = from_fields(fields)
    n_rows, length = estimate.shape
    layouts = [lay_out(length, each.n_fft, each.hop_length, len(each.window)) for each in resolutions]
    pairs = list(zip(resolutions, layouts, strict=True))
    # All resolutions have the same number of parts, so that one operation adds them up.
    n_parts = max(parts_to_read(layout, n_rows, resolution.n_fft) for resolution, layout in pairs)
    partial = estimate.new_empty(len(resolutions), n_rows, n_parts, N_MOMENTS)
    for out, (resolution, layout) in zip(partial, pairs, strict=True):
        _program(resolution.n_fft, estimate.device).launch(
            "forward_kernel", n_rows * n_parts, out, n_parts, estimate, target, lengths, *_settings(resolution, layout)
        )
    return partial.sum(2)


def stft_loss_backward(
    upstream: Tensor, signal: Tensor, other: Tensor, is_target: bool, lengths: Tensor | None, *fields: list[Any]
) -> Tensor:
    """The gradient of ``signal``, given that of the moments."""
    resolutions = from_fields(fields)
    n_rows, length = signal.shape
    gradient = signal.new_zeros(n_rows, length)
    for weights, resolution in zip(upstream, resolutions, strict=True):
        layout = lay_out(length, resolution.n_fft, resolution.hop_length, len(resolution.window))
        n_parts = parts_to_write(layout, n_rows, resolution.n_fft, len(resolution.window))
        arguments = gradient, n_parts, weights, is_target, signal, other, lengths, *_settings(resolution, layout)
        _program(resolution.n_fft, signal.device).launch("backward_kernel", n_rows * n_parts, *arguments)
    return gradient
