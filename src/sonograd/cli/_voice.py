"""A speech-like clip, for a demo that is given no recording."""

import math

import torch
from torch import Tensor

SAMPLE_RATE = 22050

_SYLLABLE_SECONDS = 0.3
#: The first three formants in Hz, roughly those of the vowels in "father", "see", "boot", "bed" and "saw".
_VOWELS = ((730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480), (570, 840, 2410))
_SYLLABLES = (0, 1, 2, 3, 4, 1, 0, 3, 2, 4, 0, 1)
_FORMANT_WIDTH = 90.0


def synthesize() -> Tensor:
    """Syllables on a falling, wavering pitch, with a hiss before every third. The shape is ``(time,)``."""
    n_samples = round(len(_SYLLABLES) * _SYLLABLE_SECONDS * SAMPLE_RATE)
    seconds = torch.arange(n_samples, dtype=torch.float64) / SAMPLE_RATE
    syllable = seconds / _SYLLABLE_SECONDS

    pitch = 170 - 15 * seconds + 20 * torch.sin(math.tau * 1.1 * seconds)
    harmonics = torch.arange(1, 41, dtype=torch.float64)[:, None]
    targets = torch.tensor([_VOWELS[vowel] for vowel in _SYLLABLES], dtype=torch.float64)
    formants = torch.nn.functional.interpolate(targets.T[None], n_samples, mode="linear")[0]
    resonance = (1 / (1 + ((harmonics * pitch - formants[:, None]) / _FORMANT_WIDTH) ** 2)).sum(0)
    phase = math.tau * pitch.cumsum(0) / SAMPLE_RATE
    vowels = (resonance * harmonics.rsqrt() * torch.sin(harmonics * phase)).sum(0)

    noise = torch.randn(n_samples + 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    hiss = 0.08 * noise.diff() * torch.exp(-(((syllable % 3 - 0.1) / 0.1) ** 2))
    voice = vowels * torch.sin(math.pi * syllable) ** 2 + hiss + 1e-3 * noise[1:]
    return (0.7 * voice / voice.abs().max()).float()
