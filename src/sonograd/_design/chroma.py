"""Chroma filter banks, in librosa's convention."""

import torch
from torch import Tensor


def design_chroma_bank(n_fft: int, sample_rate: float, n_chroma: int) -> Tensor:
    """The weights ``(n_fft // 2 + 1, n_chroma)`` that fold the octaves into pitch classes, from C upwards.

    A bin gives each class a Gaussian of their distance, at least one class wide. Its weights have a norm of 1, times a
    Gaussian two octaves wide around 880 Hz.
    """
    steps = torch.arange(max(n_fft // 2 + 2, n_chroma), dtype=torch.float64, device="cpu")
    bins = steps[: n_fft // 2 + 2].clamp_min(2**-1.5)  # 0 Hz stands an octave and a half below the next bin
    octaves = (bins * (sample_rate / n_fft / 27.5)).log2()[:, None]  # above A0
    widths = (n_chroma * octaves.diff(dim=0)).clamp_min(1)
    classes, half = steps[:n_chroma] + 3 * (n_chroma // 12), round(n_chroma / 2)
    distances = (n_chroma * octaves[:-1] - classes + half) % n_chroma - half
    weights = (-2 * (distances / widths).square()).exp()
    bank: Tensor = weights / weights.norm(dim=1, keepdim=True) * (-((octaves[:-1] - 5) / 2).square() / 2).exp()
    return bank
