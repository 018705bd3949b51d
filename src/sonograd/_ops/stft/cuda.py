"""The STFT and its adjoint on CUDA: one launch of ``kernel.cu`` for each."""

import torch
from torch import Tensor

from sonograd._core.framing import Framing, full_window
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import grid_of, parts_to_read, parts_to_write, rows_of
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.layout import Layout, lay_out


def units(dtype: torch.dtype, n_fft: int) -> list[Unit]:
    """The source for one size."""
    return [fft_unit("stft", n_fft)]


def analyse(
    spectra: Tensor, signal: Tensor, window: Tensor, lengths: Tensor | None, layout: Layout, inverts: bool
) -> None:
    """Fill in the spectra ``(..., frame, bin)``."""
    (n_rows, ends), n_fft = rows_of(signal, lengths), len(window)
    if lengths is not None:
        spectra.zero_()
    n_parts = parts_to_read(layout, n_rows, n_fft)
    arguments = *grid_of(spectra), signal, n_parts, ends, layout, window, inverts
    launch(fft_unit("stft", n_fft), "analysis_kernel", n_rows * n_parts, *arguments)


def synthesise(
    signal: Tensor, spectra: Tensor, window: Tensor, lengths: Tensor | None, layout: Layout, inverts: bool
) -> None:
    """The adjoint: fill in the signal."""
    (n_rows, ends), n_fft = rows_of(signal, lengths), len(window)
    n_parts = parts_to_write(layout, n_rows, n_fft, n_fft)
    arguments = signal.zero_(), *grid_of(spectra), n_parts, ends, layout, window, inverts
    launch(fft_unit("stft", n_fft), "synthesis_kernel", n_rows * n_parts, *arguments)


def forward(spectra: Tensor, signal: Tensor, window: Tensor, lengths: Tensor | None, framing: Framing) -> None:
    """Fill in the spectra."""
    layout = lay_out(signal.shape[-1], framing, framing.size)
    analyse(spectra, signal, full_window(window, framing.size), lengths, layout, False)


def backward(
    gradient: Tensor, upstream: Tensor, signal: Tensor, window: Tensor, lengths: Tensor | None, framing: Framing
) -> None:
    """Fill in the gradient of the signal."""
    layout = lay_out(signal.shape[-1], framing, framing.size)
    synthesise(gradient, upstream, full_window(window, framing.size), lengths, layout, False)
