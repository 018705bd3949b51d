"""Viterbi's method on CUDA: one launch of ``kernel.cu``. It keeps one byte for each frame and state."""

import torch
from torch import Tensor

from sonograd._ops.alignment import least_score
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.source import SAMPLE_TYPES, Unit, plain_unit
from sonograd._runtime.fused import Call


def units(dtype: torch.dtype) -> list[Unit]:
    """The source for one dtype. An item has only one block, so that is a large one."""
    preamble = f"constexpr double LEAST_SCORE = {least_score()}; using Sample = {SAMPLE_TYPES[dtype]};"
    return [plain_unit("alignment", preamble, n_threads=512)]


def forward(call: Call, paths: Tensor) -> None:
    """Fill in the paths."""
    log_probs, states, n_frames, n_labels = call
    (n_items, length, n_classes), n_states = log_probs.shape, states.shape[1]
    moves = paths.new_empty(n_items, length, n_states, dtype=torch.uint8)
    scores = paths.new_empty(n_items, 2, n_states + 2, dtype=torch.float64)
    arguments = moves, scores, log_probs, states, n_frames, n_labels, (length, n_states, n_classes)
    launch(units(log_probs.dtype)[0], "align_kernel", n_items, paths, *arguments)
