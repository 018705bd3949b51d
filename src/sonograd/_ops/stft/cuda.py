"""The STFT and its adjoint on CUDA: one launch of ``kernel.cu`` for each."""

import torch
from torch import Tensor

from sonograd._core.framing import full_window
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import grid_of, parts_to_read, parts_to_write, rows_of
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.fused import Call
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
    arguments = signal, *grid_of(spectra), n_parts, ends, layout, window, inverts
    launch(fft_unit("stft", n_fft), "synthesis_kernel", n_rows * n_parts, *arguments)


def _frames(call: Call) -> tuple[Tensor, Tensor | None, Layout]:
    n_fft = call.framing.size
    return full_window(call.window, n_fft), call.lengths, lay_out(call.signal.shape[-1], call.framing, n_fft)


def forward(call: Call, spectra: Tensor) -> None:
    """Fill in the spectra."""
    analyse(spectra, call.signal, *_frames(call), False)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the signal."""
    synthesise(gradient, upstream, *_frames(call), False)
