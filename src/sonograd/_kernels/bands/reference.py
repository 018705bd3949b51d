"""From a signal to the bands of its spectrogram, in plain PyTorch."""

from typing import NamedTuple

from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.framing import emphasise, fit_length, without_mean
from sonograd._core.precision import matmul
from sonograd._core.stft import Edges, count_each_frames, fft, stft


class Cleaning(NamedTuple):
    """Kaldi's steps before the window. Its frames are as long as the window, and only then filled up to ``n_fft``."""

    remove_mean: bool
    emphasis: float


class Analysis(NamedTuple):
    """The frames, and the *level* of a bin: ``max(power, power_floor) + power_offset``, or the root of that."""

    n_fft: int
    hop_length: int
    edges: Edges
    use_power: bool
    power_floor: float = 0.0
    power_offset: float = 0.0
    #: With this, the edges must be none.
    cleaning: Cleaning | None = None

    def frame_size(self, window: Tensor) -> int:
        """The samples that a frame takes up."""
        return self.n_fft if self.cleaning is None else window.shape[0]


def _spectra(signal: Tensor, window: Tensor, analysis: Analysis, lengths: Tensor | None) -> Tensor:
    if analysis.cleaning is None:
        return stft(signal, window, analysis.n_fft, analysis.hop_length, analysis.edges, lengths=lengths).mT
    frames = padded.keep(signal, lengths).unfold(-1, window.shape[0], analysis.hop_length)
    frames = emphasise(without_mean(frames) if analysis.cleaning.remove_mean else frames, analysis.cleaning.emphasis)
    return fft(fit_length(frames * window, analysis.n_fft))


def bands_reference(signal: Tensor, window: Tensor, bank: Tensor, analysis: Analysis, lengths: Tensor | None) -> Tensor:
    """The levels of ``(row, time)``, gathered by ``bank`` into ``(row, frame, band)``. Zeros follow a row's end."""
    framing = analysis.frame_size(window), analysis.hop_length, analysis.edges
    levels = safe.magnitude(_spectra(signal, window, analysis, lengths), 2.0)
    if analysis.power_floor:
        levels = levels.clamp_min(analysis.power_floor)
    if analysis.power_offset:
        levels = levels + analysis.power_offset
    if not analysis.use_power:
        levels = levels.sqrt() if analysis.power_floor or analysis.power_offset else safe.power(levels, 0.5)
    return padded.keep(matmul(levels, bank), None if lengths is None else count_each_frames(lengths, *framing), -2)
