"""Test signals."""

import torch

from sonograd.cli._voice import SAMPLE_RATE, synthesize


def speech(n_samples=SAMPLE_RATE):
    """Two speech-like clips ``(2, 1, time)``. The second is quieter, and ends in digital silence."""
    clips = synthesize()[: 2 * n_samples].view(2, 1, -1) * torch.tensor([1.0, 0.1]).view(2, 1, 1)
    clips[1, :, -n_samples // 4 :] = 0
    return clips
