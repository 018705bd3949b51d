"""From a signal to the bands of its spectrogram, in plain PyTorch."""

from typing import NamedTuple

from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.precision import matmul
from sonograd._core.stft import Edges, count_each_frames, stft


class Analysis(NamedTuple):
    """The frames, and the *level* of a bin: ``max(power, power_floor) + power_offset``, or the root of that."""

    n_fft: int
    hop_length: int
    edges: Edges
    use_power: bool
    power_floor: float = 0.0
    power_offset: float = 0.0


def bands_reference(signal: Tensor, window: Tensor, bank: Tensor, analysis: Analysis, lengths: Tensor | None) -> Tensor:
    """The levels of ``(row, time)``, gathered by ``bank`` into ``(row, frame, band)``. Zeros follow a row's end."""
    framing = analysis.n_fft, analysis.hop_length, analysis.edges
    levels = safe.magnitude(stft(signal, window, *framing, lengths=lengths), 2.0)
    if analysis.power_floor:
        levels = levels.clamp_min(analysis.power_floor)
    if analysis.power_offset:
        levels = levels + analysis.power_offset
    if not analysis.use_power:
        levels = levels.sqrt() if analysis.power_floor or analysis.power_offset else safe.power(levels, 0.5)
    return padded.keep(matmul(levels.mT, bank), None if lengths is None else count_each_frames(lengths, *framing), -2)
