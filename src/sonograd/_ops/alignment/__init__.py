"""The most probable CTC path, by Viterbi's method with a loop over states and none over frames.

State ``2 i + 1`` emits label ``i``, and the even states emit blanks. A path stays, moves on by one, or skips the blank
between two different labels. Where paths tie, it prefers them in that order, and ends on the last label.

A path that enters a state at frame ``e`` and stays until ``t`` gains ``G[t] - G[e]``, where ``G`` is the running sum of
the state's scores. So the best entry for every ``t`` at once is a running maximum of ``arrival[e] - G[e]``.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonograd._core.graphs import for_any_length
from sonograd._core.precision import widest_dtype
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Job, fused


def least_score() -> float:
    """What any lower log probability counts as, since minus infinity cannot be taken out of a running sum."""
    return -1e6


def _sample(draw: Draw) -> tuple[Any, ...]:
    labels, log_probs = (
        draw.integers(1, 3, draw.n_rows, draw.n_steps // 4 + 1),
        draw.noise(draw.n_rows, draw.length(2), 4),
    )
    states = pad(torch.stack([torch.zeros_like(labels), labels], 2).flatten(1), [0, 1])
    return log_probs.detach(), states, draw.lengths(log_probs.shape[1]), draw.lengths(labels.shape[1])


@fused(
    # The reference takes some sixty operations for each label, however few the frames and classes.
    job=lambda call: Job(2048 * call.states.shape[1]),
    shape=lambda call: call.log_probs.shape[:2],
    result_dtype=torch.int64,
    n_gradients=0,
    dtypes=(torch.float32, torch.float64),
    sample=_sample,
)
@for_any_length
def align(log_probs: Tensor, states: Tensor, n_frames: Tensor, n_labels: Tensor) -> Tensor:
    """The class of each of ``(batch, frame)``, given those of the ``states``. Padding gets the blank.

    The kernel checks no bounds.
    """
    n_items, length, never = log_probs.shape[0], log_probs.shape[1], float("-inf")
    frames = torch.arange(length, device=log_probs.device)
    end = n_frames[:, None]
    # done[t] is the best score of a path that leaves a state just before frame t. Two states come before the first.
    done = pad(log_probs.new_zeros([n_items, 1], dtype=widest_dtype(log_probs.device)), [0, length], value=never)
    done_before = torch.full_like(done, never)
    entries: list[Tensor] = []
    skips: list[Tensor] = []
    totals: list[Tensor] = []
    for s in range(states.shape[1]):
        scores = log_probs.gather(2, states[:, s, None, None].expand(-1, length, 1))[..., 0]
        gains = pad(scores.to(done.dtype).clamp_min(least_score()).cumsum(1), [1, 0])
        skipping = (
            done_before if s < 2 else torch.where(states[:, s, None] != states[:, s - 2, None], done_before, never)
        )
        keys = (torch.maximum(done, skipping) - gains)[:, :-1]
        best = pad(keys.cummax(1).values, [1, 0], value=never)
        entries.append(keys > best[:, :-1])
        skips.append(skipping > done)
        done, done_before = best + gains, done
        totals.append(done.gather(1, end))

    last, ends = 2 * n_labels[:, None], torch.cat(totals, 1)
    state = last - (ends.gather(1, (last - 1).clamp_min(0)) >= ends.gather(1, last)).long() * last.sign()
    path = states[:, :1].expand(-1, length)
    for s in range(states.shape[1] - 1, -1, -1):
        is_here = state == s
        within = is_here & (frames < end)
        path = torch.where(within, states[:, s, None], path)
        end = torch.where(is_here, (frames * (entries[s] & within)).amax(1, keepdim=True), end)
        state = torch.where(is_here, s - 1 - skips[s].gather(1, end).long(), state)
    return path
