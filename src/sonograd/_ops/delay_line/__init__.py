"""A delay line with a moving tap and feedback, without a loop over samples.

What goes into the line is ``v[t] = x[t] + feedback * r[t - 1]``, and what is read from it, which is the result, is

    r[t] = sum_j weights[j, t] * v[t - lags[t] - j].

The signal is ``(batch, channel, time)``, ``lags`` is ``(channel, time)`` and ``weights`` is ``(tap, channel, time)``.
No ``lags[t] + j`` is negative or more than ``reach``. With ``v`` put in, ``r`` is a reading of ``x`` plus a reading of
its own past. The line is linear, so the kernel's backward pass is its transpose.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.framing import pad, take
from sonograd._core.graphs import for_any_length
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Job, fused


def _read(line: Tensor, lags: Tensor, weights: Tensor) -> Tensor:
    """The readings at the end of ``line``, which is ``(channel, time, batch)`` and begins early enough for them."""
    n_channels, length, device = line.shape[0], line.shape[1], line.device
    times = torch.arange(length - lags.shape[1], length, device=device)
    places = times - lags + length * torch.arange(n_channels, device=device)[:, None]
    places = places - torch.arange(weights.shape[0], device=device)[:, None, None]
    values = take(line.flatten(0, 1), 0, places.flatten()).view(list(weights.shape) + [line.shape[2]])
    return (values * weights[..., None]).sum(0)


def _by_jumps(readings: Tensor, lags: Tensor, gains: Tensor) -> Tensor:
    """With one tap, each reading has one parent. A round adds what the parent has, and adopts the grandparent."""
    n_channels, length = lags.shape[0], lags.shape[1]
    parents = torch.arange(length, device=lags.device) - 1 - lags
    gains = (gains * (parents >= 0)).flatten()
    parents = (parents.clamp_min(0) + length * torch.arange(n_channels, device=lags.device)[:, None]).flatten()
    sums, span = readings.flatten(0, 1), 1
    while span < length:
        sums = torch.addcmul(sums, gains[:, None], take(sums, 0, parents))
        gains, parents, span = gains * gains[parents], parents[parents], 2 * span
    return sums.view_as(readings)


def _by_blocks(readings: Tensor, lags: Tensor, gains: Tensor, reach: int) -> Tensor:
    """With more taps, a block reads what came before it, and solves a triangular system for what lies within it."""
    history = readings.new_zeros([readings.shape[0], reach + 1, readings.shape[2]])
    taps = torch.arange(gains.shape[0], device=lags.device)
    blocks: list[Tensor] = []
    for block in readings.split(128, 1):
        start, size = 128 * len(blocks), block.shape[1]
        own_lags, own_gains = lags[:, start : start + size], gains[..., start : start + size]
        fed = block + _read(torch.cat([history, torch.zeros_like(block)], 1), own_lags + 1, own_gains)
        # Column 0 collects the taps that reach out of the block, and is dropped.
        columns = ((torch.arange(size, device=lags.device) - own_lags)[..., None] - taps).clamp_min(0)
        system = gains.new_zeros([lags.shape[0], size, size + 1]).scatter(2, columns, -own_gains.permute(1, 2, 0))
        blocks.append(torch.linalg.solve_triangular(system[..., 1:], fed, upper=False, unitriangular=True))
        history = torch.cat([history, blocks[-1]], 1)[:, size:]
    return torch.cat(blocks, 1)


def _sample(draw: Draw) -> tuple[Any, ...]:
    signal = draw.signal(100)
    return (
        signal[:, None],
        draw.integers(0, 6, 1, signal.shape[1]),
        draw.table(2, 1, signal.shape[1]).to(draw.dtype) / 3,
        0.5,
        8,
    )


@fused(
    job=lambda call: Job(2 * call.signal.numel()),
    is_linear=True,
    devices=("cpu",),
    dtypes=(torch.float32, torch.float64),
    sample=_sample,
)
@for_any_length
def delay_line(signal: Tensor, lags: Tensor, weights: Tensor, feedback: float, reach: int) -> Tensor:
    """The readings, in the shape of ``signal``."""
    if signal.numel() == 0:
        return signal
    readings = _read(pad(signal, reach, 0, "constant").permute(1, 2, 0), lags, weights)
    if feedback != 0 and weights.shape[0] == 1:
        readings = _by_jumps(readings, lags, feedback * weights[0])
    elif feedback != 0:
        readings = _by_blocks(readings, lags, feedback * weights, reach)
    return readings.permute(2, 0, 1).contiguous()
