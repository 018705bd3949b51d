"""Viterbi's method on the CPU, frame by frame. It keeps one byte for each frame and state."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._kernels.alignment.reference import least_score
from sonograd._kernels.cpu.compile import compile_kernel, float_type

_LEAST_SCORE = least_score()

_Array: TypeAlias = NDArray[Any]


def _align_kernel(path: _Array, log_probs: _Array, states: _Array, moves: _Array, scores: _Array) -> None:
    """``scores[t % 2, s + 2]`` is the best score in state ``s`` before frame ``t``; a path starts in state -1."""
    n_frames, n_states = moves.shape
    scores[:] = -np.inf
    scores[0, 1] = 0.0
    for t in range(n_frames):
        old, new = scores[t % 2], scores[1 - t % 2]
        for s in range(n_states):
            best, move = old[s + 2], 0
            if old[s + 1] > best:
                best, move = old[s + 1], 1
            if old[s] > best and (s < 2 or states[s] != states[s - 2]):
                best, move = old[s], 2
            new[s + 2], moves[t, s] = best + max(log_probs[t, states[s]], _LEAST_SCORE), move
        old[1] = -np.inf

    ends = scores[n_frames % 2]
    s = n_states - 1 if ends[-1] > ends[-2] or n_states == 1 else n_states - 2
    for t in range(n_frames - 1, -1, -1):
        path[t] = states[s]
        s = max(s - moves[t, s], 0)


@cache
def _compiled(n_bytes: int) -> Callable[..., None]:
    classes = numba.int64[::1]
    types = classes, float_type(n_bytes)[:, ::1], classes, numba.int8[:, ::1], numba.float64[:, ::1]
    return compile_kernel(_align_kernel, *types)


def prepare(device: torch.device, sizes: Sequence[int]) -> None:
    """Compile the kernel for log probabilities of this many bytes."""
    _compiled(*sizes)


def align_forward(log_probs: Tensor, states: Tensor, n_frames: Tensor, n_labels: Tensor) -> Tensor:
    """``align_reference`` of contiguous tensors."""
    kernel, classes, values = _compiled(log_probs.element_size()), states.numpy(), log_probs.numpy(force=True)
    paths = classes[:, :1].repeat(values.shape[1], 1)
    for i, (length, count) in enumerate(zip(n_frames.tolist(), n_labels.tolist(), strict=True)):
        n_states = 2 * count + 1
        kernel(paths[i], values[i], classes[i], np.empty((length, n_states), np.int8), np.empty((2, n_states + 2)))
    return torch.from_numpy(paths)
