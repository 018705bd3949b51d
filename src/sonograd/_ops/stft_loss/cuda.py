"""The spectral loss on CUDA: a launch of ``kernel.cu`` for each resolution and direction, and two to finish it."""

from typing import Any

import torch
from torch import Tensor

from sonograd._ops.bands.cuda import LEVELS_HEADER, pack
from sonograd._ops.stft_loss import MOST_BANDS, N_MOMENTS, Resolution, least_target_power, upstream_of_rows
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import parts_to_read, parts_to_write
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.fused import Call
from sonograd._runtime.layout import Layout, lay_out


def _unit(n_fft: int, has_bank: int) -> Unit:
    preamble = f"constexpr bool HAS_BANK = {has_bank}; constexpr int MOST_BANDS = {MOST_BANDS};"
    return fft_unit("stft_loss", n_fft, preamble, LEVELS_HEADER)


def units(dtype: torch.dtype, *variant: int) -> list[Unit]:
    """The sources, given each resolution's size and whether it has a bank."""
    return list(map(_unit, variant[::2], variant[1::2]))


def _plan(resolution: Resolution, length: int, goes_backward: bool) -> tuple[Unit, Layout, tuple[Any, ...]]:
    """The source, the layout, and the arguments that follow it."""
    window, bank, framing, level, distances, _ = resolution
    unit = _unit(framing.size, int(bank is not None))
    settings = window, len(window), *pack(unit, bank, framing.size, goes_backward), *level, *distances
    return unit, lay_out(length, framing, len(window)), settings


def forward(call: Call, result: Tensor, slopes: Tensor | None) -> None:
    """Fill in the terms or their total, and the slopes of spectral convergence."""
    estimate, target, lengths, resolutions, pooling = call
    (n_rows, length), signals = estimate.shape, (estimate.contiguous(), target.contiguous(), lengths)
    plans = [_plan(resolution, length, False) for resolution in resolutions]
    # All resolutions have the same number of parts, so that one operation adds them up.
    n_parts = max(
        parts_to_read(plan[1], n_rows, each.framing.size) for plan, each in zip(plans, resolutions, strict=True)
    )
    shares = estimate.new_empty(len(plans), n_rows, n_parts, N_MOMENTS)
    for out, (unit, layout, settings) in zip(shares, plans, strict=True):
        launch(unit, "forward_kernel", n_rows * n_parts, out, n_parts, *signals, layout, *settings)
    sizes = len(plans) * n_rows // pooling.group, pooling.group, n_rows, pooling.is_total
    arguments = result, slopes, shares.sum(2), *sizes, pooling.w_sc, least_target_power(pooling.sc_floor)
    launch(plans[0][0], "finish_kernel", 1, *arguments)


def backward(
    call: Call, upstream: Tensor, slopes: Tensor, of_estimate: Tensor | None, of_target: Tensor | None
) -> None:
    """Fill in the gradients of the signals."""
    estimate, target, lengths, resolutions, pooling = call
    (n_rows, length), x, y = estimate.shape, estimate.contiguous(), target.contiguous()
    upstream, share = upstream_of_rows(upstream, pooling), 1 / n_rows if pooling.is_total else 1.0
    sides = [(of_estimate, False, x, y), (of_target, True, y, x)]
    wanted = [(side[0].zero_(), side[1:]) for side in sides if side[0] is not None]
    for i, resolution in enumerate(resolutions):
        unit, layout, settings = _plan(resolution, length, True)
        n_parts = parts_to_write(layout, n_rows, resolution.framing.size, len(resolution.window))
        weights = upstream if pooling.is_total else upstream[i], pooling.is_total, share, slopes[i]
        for gradient, side in wanted:
            arguments = n_parts, *weights, *side, lengths, layout, *settings
            launch(unit, "backward_kernel", n_rows * n_parts, gradient, *arguments)
