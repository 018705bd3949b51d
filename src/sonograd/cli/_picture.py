"""The demo's picture. Importing this module needs matplotlib."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor

from sonograd.cli._vocoder import HOP_LENGTH, N_FFT
from sonograd.transforms import AmplitudeToDB, Spectrogram

_RANGE_DB = 90


def draw(path: Path, waveforms: Mapping[str, Tensor], sample_rate: int, losses: Sequence[float]) -> None:
    """Draw the spectrogram of each titled waveform on the scale of the first, and the training loss below them."""
    spectrogram, to_decibels = Spectrogram(N_FFT, hop_length=HOP_LENGTH), AmplitudeToDB()
    levels = {title: to_decibels(spectrogram(waveform)) for title, waveform in waveforms.items()}
    first = next(iter(waveforms))
    top = max(float(levels[first].max()), _RANGE_DB - 100)  # silence is at -100 dB, and is to be dark
    extent = (0, len(waveforms[first]) / sample_rate, 0, sample_rate / 2000)

    figure = Figure(figsize=(13, 6.5), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=(3, 2))
    upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    panels = upper.subplots(1, len(levels), sharey=True)
    for panel, (title, level) in zip(panels, levels.items(), strict=True):
        image = panel.imshow(level, "magma", aspect="auto", origin="lower", extent=extent, clim=(top - _RANGE_DB, top))
        panel.set(title=title, xlabel="Time (s)")
    panels[0].set(ylabel="Frequency (kHz)")
    upper.colorbar(image, ax=panels, label="Power (dB)", pad=0.01)

    curve = lower.subplots()
    curve.plot(range(1, len(losses) + 1), losses, marker="." if len(losses) < 30 else "", linewidth=1)
    curve.set(title="Multi-resolution STFT loss on the training crops", xlabel="Step", ylabel="Loss", ylim=(0, None))
    curve.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
