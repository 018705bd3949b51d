"""Viterbi's method on the CPU, frame by frame. It keeps one byte for each frame and state."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sonograd._ops.alignment import least_score
from sonograd._runtime.cpu.compile import DoubleRows, Integers, Kernel, SampleRows, rows
from sonograd._runtime.fused import Call

_LEAST_SCORE = least_score()

_ByteRows: TypeAlias = Annotated[NDArray[np.int8], "int8", 2]


@Kernel
def _align_kernel(
    path: Integers, log_probs: SampleRows, states: Integers, moves: _ByteRows, scores: DoubleRows
) -> None:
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


def forward(call: Call, result: Tensor) -> None:
    """Fill in the paths."""
    log_probs, states, n_frames, n_labels = call
    paths, classes = rows(result), rows(states)
    paths[:] = classes[:, :1]
    for i, (length, count) in enumerate(zip(n_frames.tolist(), n_labels.tolist(), strict=True)):
        moves = np.empty((length, 2 * count + 1), np.int8)
        _align_kernel(paths[i], rows(log_probs[i]), classes[i], moves, np.empty((2, 2 * count + 3)))
