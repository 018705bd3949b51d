"""The moments and their gradient on CUDA: one launch of ``kernel.cu`` for each resolution and direction."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sonograd._kernels.cuda import launch
from sonograd._kernels.cuda.source import block_shape
from sonograd._kernels.layout import Layout, lay_out
from sonograd._kernels.stft_loss.reference import N_MOMENTS, Resolution

#: Enough blocks to fill a large GPU a few times over. Work is cut finer only until there are this many.
_ENOUGH_BLOCKS = 2048

#: Going forward, a block takes at most this many turns at a row's frames, which keeps its float32 sums short.
_MOST_TURNS = 8

#: Going backward, a block owns one to this many windows of samples. It computes about one window more.
_MOST_WINDOWS = 8


def _program(n_fft: int, device: torch.device) -> launch.Program:
    return launch.program("stft_loss", n_fft, device)


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile and load the kernels of each size."""
    for n_fft in sizes:
        _program(n_fft, device)


def _settings(resolution: Resolution, layout: Layout) -> tuple[launch.Argument, ...]:
    floors = map(float, (resolution.power_floor, resolution.log_floor, resolution.log_offset))
    return layout, resolution.window, len(resolution.window), *floors, resolution.squared


def _count_parts(row_size: int, n_rows: int, least: int, most: int) -> int:
    """Into how many parts of ``least`` to ``most`` units to cut each row."""
    part_size = min(max(row_size * n_rows // _ENOUGH_BLOCKS, least), most)
    return -(-row_size // part_size)


def moments_forward(
    estimate: Tensor, target: Tensor, resolutions: Sequence[Resolution], lengths: Tensor | None
) -> Tensor:
    """``moments_reference`` of contiguous float32 signals."""
    n_rows, length = estimate.shape
    layouts = [lay_out(length, each.n_fft, each.hop_length, len(each.window)) for each in resolutions]
    pairs = list(zip(resolutions, layouts, strict=True))
    # All resolutions have the same number of parts, so that one operation adds them up.
    n_turns = max(-(-layout.n_frames // block_shape(resolution.n_fft).n_frames) for resolution, layout in pairs)
    n_parts = _count_parts(n_turns, n_rows, 1, _MOST_TURNS)
    partial = estimate.new_empty(len(resolutions), n_rows, n_parts, N_MOMENTS)
    for out, (resolution, layout) in zip(partial, pairs, strict=True):
        _program(resolution.n_fft, estimate.device).launch(
            "forward_kernel", n_rows * n_parts, out, n_parts, estimate, target, lengths, *_settings(resolution, layout)
        )
    return partial.sum(2)


def moments_backward(
    upstream: Tensor,
    signal: Tensor,
    other: Tensor,
    is_target: bool,
    resolutions: Sequence[Resolution],
    lengths: Tensor | None,
) -> Tensor:
    """The gradient of ``signal``, given that of the moments."""
    n_rows, length = signal.shape
    gradient = signal.new_zeros(n_rows, length)
    for weights, resolution in zip(upstream, resolutions, strict=True):
        layout = lay_out(length, resolution.n_fft, resolution.hop_length, len(resolution.window))
        # A part should also hold the frames that a block transforms at once.
        least = max(len(resolution.window), block_shape(resolution.n_fft).n_frames * resolution.hop_length)
        n_parts = _count_parts(length, n_rows, least, _MOST_WINDOWS * least)
        arguments = gradient, n_parts, weights, is_target, signal, other, lengths, *_settings(resolution, layout)
        _program(resolution.n_fft, signal.device).launch("backward_kernel", n_rows * n_parts, *arguments)
    return gradient
