"""The spectral loss on CUDA: a launch of ``kernel.cu`` for each resolution and direction, and two to finish it."""

from typing import Any

import torch
from torch import Tensor

from sonograd._ops.bands.cuda import LEVELS_HEADER, pack, packed_size
from sonograd._ops.stft_loss import MOST_BANDS, N_MOMENTS, Resolution, least_target_power, upstream_of_rows
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import parts_to_read, parts_to_write
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.fused import Call
from sonograd._runtime.layout import Layout, lay_out


def _unit(n_fft: int, has_bank: int) -> Unit:
    preamble = f"constexpr bool HAS_BANK = {has_bank}; constexpr int MOST_BANDS = {MOST_BANDS};"
    return fft_unit("stft_loss", n_fft, preamble, LEVELS_HEADER)


def units(dtype: torch.dtype, n_fft: int, has_bank: int) -> list[Unit]:
    """The source for one resolution."""
    return [_unit(n_fft, has_bank)]


def _trail_sizes(call: Call) -> list[int]:
    """The trail holds the slopes of spectral convergence for each resolution, and then each packed bank."""
    return [2 * call.estimate.shape[0]] * len(call.resolutions) + [packed_size(each.bank) for each in call.resolutions]


def trail(call: Call) -> tuple[int]:
    """Its shape."""
    return (sum(_trail_sizes(call)),)


def _plan(resolution: Resolution, length: int, packed: Tensor) -> tuple[Unit, Layout, tuple[Any, ...]]:
    """The source, the layout, and the arguments that follow it."""
    window, bank, framing, level, distances, _ = resolution
    lines = (None, framing.size // 2 + 1) if bank is None else (packed, bank.shape[1])
    settings = window, len(window), *lines, *level, *distances
    return _unit(framing.size, int(bank is not None)), lay_out(length, framing, len(window)), settings


def forward(call: Call, result: Tensor, kept: Tensor | None) -> None:
    """Fill in the terms or their total, and the trail."""
    estimate, target, lengths, resolutions, pooling = call
    (n_rows, length), signals = estimate.shape, (estimate.contiguous(), target.contiguous(), lengths)
    room = estimate.new_empty(trail(call)) if kept is None else kept
    plans = []
    for resolution, packed in zip(resolutions, room.split(_trail_sizes(call))[len(resolutions) :], strict=True):
        plans.append(_plan(resolution, length, packed))
        if resolution.bank is not None:
            pack(plans[-1][0], packed, resolution.bank, kept is not None)
    # All resolutions have the same number of parts, so that one operation adds them up.
    n_parts = max(
        parts_to_read(plan[1], n_rows, each.framing.size) for plan, each in zip(plans, resolutions, strict=True)
    )
    shares = estimate.new_empty(len(plans), n_rows, n_parts, N_MOMENTS)
    for out, (unit, layout, settings) in zip(shares, plans, strict=True):
        launch(unit, "forward_kernel", n_rows * n_parts, out, n_parts, *signals, layout, *settings)
    sizes = len(plans) * n_rows // pooling.group, pooling.group, n_rows, pooling.is_total
    arguments = result, room, shares.sum(2), *sizes, pooling.w_sc, least_target_power(pooling.sc_floor)
    launch(plans[0][0], "finish_kernel", 1, *arguments)


def backward(call: Call, upstream: Tensor, kept: Tensor, of_estimate: Tensor | None, of_target: Tensor | None) -> None:
    """Fill in the gradients of the signals."""
    estimate, target, lengths, resolutions, pooling = call
    (n_rows, length), x, y = estimate.shape, estimate.contiguous(), target.contiguous()
    upstream, share = upstream_of_rows(upstream, pooling), 1 / n_rows if pooling.is_total else 1.0
    parts = kept.split(_trail_sizes(call))
    for i, resolution in enumerate(resolutions):
        unit, layout, settings = _plan(resolution, length, parts[len(resolutions) + i])
        n_parts = parts_to_write(layout, n_rows, resolution.framing.size, len(resolution.window))
        weights = upstream if pooling.is_total else upstream[i], pooling.is_total, share, parts[i]
        for gradient, *side in ((of_estimate, False, x, y), (of_target, True, y, x)):
            if gradient is not None:
                arguments = i == 0, n_parts, *weights, *side, lengths, layout, *settings
                launch(unit, "backward_kernel", n_rows * n_parts, gradient, *arguments)
