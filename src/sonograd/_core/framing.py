"""Padding, gathering and overlap-add, built from operations whose backward pass is deterministic on every device."""

import torch
from torch import Tensor
from torch.nn.functional import pad as pad_with_zeros


def pad(x: Tensor, left: int, right: int, mode: str) -> Tensor:
    """Extend the last axis. A clip shorter than the padding is reflected or wrapped again and again, as in NumPy."""
    length = x.shape[-1]
    if mode == "constant":
        return pad_with_zeros(x, [left, right])
    if mode == "replicate":
        leading = list(x.shape[:-1])
        return torch.cat([x[..., :1].expand(leading + [left]), x, x[..., -1:].expand(leading + [right])], -1)
    if mode == "reflect" and length > max(left, right):
        return torch.cat([x[..., 1 : left + 1].flip(-1), x, x[..., length - right - 1 : length - 1].flip(-1)], -1)
    if mode == "symmetric" and length >= max(left, right):  # a reflection that repeats the sample at the edge
        return torch.cat([x[..., :left].flip(-1), x, x[..., length - right :].flip(-1)], -1)
    cycle = x if mode == "circular" else torch.cat([x, (x[..., 1:-1] if mode == "reflect" else x).flip(-1)], -1)
    period = cycle.shape[-1]
    start = (period - left % period) % period
    stop = start + left + length + right
    return cycle.tile([(stop + period - 1) // period])[..., start:stop]


def as_rows(x: Tensor) -> Tensor:
    """``(..., time)`` as ``(row, time)``."""
    return x[None].flatten(0, -2)


def take(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """``x.index_select(dim, index)``, for indices that may repeat."""
    # Going backward, index_select adds with atomics on a GPU, and subscripts do so on a CPU.
    return x.index_select(dim, index) if x.is_cpu else x.transpose(0, dim)[index].transpose(0, dim)


def without_mean(frames: Tensor) -> Tensor:
    """Each of ``(..., sample)`` less its mean."""
    return frames - frames.mean(-1, keepdim=True)


def emphasise(frames: Tensor, coefficient: float) -> Tensor:
    """Take a part of the sample before from each of ``(..., sample)``. The first is its own predecessor."""
    return torch.add(frames, pad(frames[..., :-1], 1, 0, "replicate"), alpha=-coefficient)


def overlap_add(frames: Tensor, hop_length: int) -> Tensor:
    """Add up ``(..., frame, sample)`` with each frame ``hop_length`` after the last, giving ``(..., time)``."""
    n_frames, size = frames.shape[-2], frames.shape[-1]
    depth = (size + hop_length - 1) // hop_length
    if depth * hop_length > size:
        frames = pad_with_zeros(frames, [0, depth * hop_length - size])
    # Cut the frames into hops, and let line j hold hop j of every frame, followed by zeros. It has to be delayed by
    # j hops, which is what happens when the lines are read back as if each were one hop shorter.
    lines = pad_with_zeros(frames.unflatten(-1, [depth, hop_length]).transpose(-2, -3), [0, 0, 0, depth])
    width = (n_frames + depth - 1) * hop_length
    delayed = torch.unflatten(lines.flatten(-3)[..., : depth * width], -1, [depth, width])
    return delayed.sum(-2)[..., : (n_frames - 1) * hop_length + size]


def fit_length(x: Tensor, length: int) -> Tensor:
    """Cut the last axis to ``length``, or fill it up with zeros."""
    if not torch.jit.is_tracing() and x.shape[-1] == length:  # a trace is also for lengths that do not fit
        return x
    return pad_with_zeros(x, [0, length - x.shape[-1]])
