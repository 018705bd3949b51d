"""Forced alignment. It is discrete, so it has no backward pass."""

import torch
from torch import Tensor

from sonograd._core.graphs import require_fixed, require_short
from sonograd._kernels import dispatch
from sonograd._kernels.alignment.reference import align_reference

_NAME = "alignment"

dispatch.define(
    _NAME,
    "align_forward(Tensor log_probs, Tensor states, Tensor n_frames, Tensor n_labels) -> Tensor",
    lambda log_probs, states, *lengths: states.new_empty(log_probs.shape[:2]),
)


def align(log_probs: Tensor, states: Tensor, n_frames: Tensor, n_labels: Tensor) -> Tensor:
    """``align_reference``, by the fastest route. The kernel checks no bounds."""
    require_short("forced_align", states.shape[1] // 2, 64, "labels")
    require_fixed("forced_align", [log_probs.shape[1], states.shape[1]])
    if not torch.jit.is_scripting():  # noqa: SIM102
        # The reference takes some thirty operations for each state, however few the frames and classes.
        if dispatch.use_cpu_kernel(_NAME, log_probs, work=1024 * states.shape[1]):
            path: Tensor = torch.ops.sonograd.align_forward(log_probs, states, n_frames, n_labels)
            return path
    return align_reference(log_probs, states, n_frames, n_labels)
