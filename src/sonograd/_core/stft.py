"""The short-time Fourier transform and its least-squares inverse.

``torch.stft`` and ``torch.istft`` are not used: the first has a backward pass that is not deterministic on CUDA, the
second waits for the device and refuses a window that is zero at the clip's edge, and neither takes an empty batch.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sonograd._core import dft, padded
from sonograd._core.checks import check_integer, check_tensor
from sonograd._core.framing import excerpt, fit_length, overlap_add, pad, unfold


class Edges(NamedTuple):
    """How a clip is extended before it is cut into frames."""

    #: Samples to add at each end, and what they are.
    width: int
    mode: str = "reflect"
    #: Whether zeros then complete a last frame.
    fill: bool = False


def choose_edges(n_fft: int, hop_length: int, center: bool, pad_mode: str, padding: str | None) -> Edges:
    """The edges that a spectrogram's arguments ask for."""
    if padding is None or padding == "center":
        return Edges(n_fft // 2 if center or padding is not None else 0, pad_mode, False)
    if padding != "same" and padding != "same_ceil":
        raise ValueError(f"padding must be None, 'center', 'same' or 'same_ceil', but got '{padding}'")
    if hop_length > n_fft:
        raise ValueError(f"hop_length must be at most n_fft ({n_fft}) for padding='{padding}', but got {hop_length}")
    return Edges((n_fft - hop_length) // 2, pad_mode, padding == "same_ceil")


def least_length(n_fft: int, hop_length: int, edges: Edges) -> int:
    """The shortest clip that has a frame, or zero or less if any has. Every hop beyond it adds a frame."""
    return n_fft - 2 * edges.width - (hop_length - 1 if edges.fill else 0)


def count_each_frames(lengths: Tensor, n_fft: int, hop_length: int, edges: Edges) -> Tensor:
    """How many frames clips of these lengths have."""
    return ((lengths - least_length(n_fft, hop_length, edges)) // hop_length + 1).clamp_min(0) * (lengths > 0)


def count_each_samples(n_frames: Tensor, n_fft: int, hop_length: int, edge: int) -> Tensor:
    """How many samples the inverse makes of these numbers of frames."""
    return ((n_frames - 1) * hop_length + n_fft - 2 * edge) * (n_frames > 0)


def check_framing(
    n_fft: int,
    hop_length: int,
    win_length: int,
    invertible: bool = False,
    fft_name: str = "n_fft",
    hop_name: str = "hop_length",
) -> None:
    """Require sizes that describe an STFT and, if it is to be ``invertible``, windows that leave no gaps."""
    check_integer(fft_name, n_fft)
    check_integer("win_length", win_length)
    check_integer(hop_name, hop_length)
    if win_length > n_fft:
        raise ValueError(f"win_length must be at most {fft_name} ({n_fft}), but got {win_length}")
    if invertible and hop_length > win_length:
        raise ValueError(f"{hop_name} must be at most win_length ({win_length}) for an inverse, but got {hop_length}")


def check_window(window: Tensor, win_length: int) -> None:
    """Require a window of ``win_length`` samples."""
    check_tensor("window", window)
    if window.dim() != 1 or window.shape[0] != win_length:
        raise ValueError(f"window must have the shape [{win_length}] of win_length, but got {list(window.shape)}")


def count_frames(length: int, n_fft: int, hop_length: int) -> int:
    """How many frames the centred STFT of ``length`` samples has."""
    return 1 + (length - n_fft % 2) // hop_length


def window_offset(n_fft: int, win_length: int) -> int:
    """Where in a frame its window begins."""
    return (n_fft - win_length) // 2


def _full_window(window: Tensor, n_fft: int) -> Tensor:
    if window.shape[0] == n_fft:
        return window
    left = window_offset(n_fft, window.shape[0])
    return pad(window, left, n_fft - window.shape[0] - left, "constant")


def fft(frames: Tensor, onesided: bool = True) -> Tensor:
    """The spectra of ``(..., n_fft)``."""
    if frames.numel() == 0:  # FFT libraries refuse an empty batch
        return (frames[..., : frames.shape[-1] // 2 + 1] if onesided else frames) * 1j
    spectra: Tensor = torch.fft.rfft(frames) if onesided else torch.fft.fft(frames)
    return spectra


def _extended(waveform: Tensor, hop_length: int, edges: Edges, lengths: Tensor | None) -> Tensor:
    if edges.width > 0 or lengths is not None:
        waveform = padded.pad(waveform, edges.width, edges.width, edges.mode, lengths)
    return pad(waveform, 0, hop_length - 1, "constant") if edges.fill else waveform


def stft_parts(
    waveform: Tensor, window: Tensor, n_fft: int, hop_length: int, edges: Edges, onesided: bool, lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of :func:`stft` with time before frequency, for an exported graph."""
    size = int(window.shape[0])
    first, signal = window_offset(n_fft, size), _extended(waveform, hop_length, edges, lengths)
    if size < n_fft:
        signal = pad(signal, -first, first + size - n_fft, "constant")
    frames = unfold(signal, size, hop_length)
    if lengths is not None:
        frames = padded.keep(frames, count_each_frames(lengths, n_fft, hop_length, edges), -2)
    return dft.transform(frames, window, n_fft, first, onesided)


def stft(
    waveform: Tensor,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    edges: Edges | None = None,
    onesided: bool = True,
    lengths: Tensor | None = None,
) -> Tensor:
    """The unscaled complex spectrogram ``(..., freq, frame)`` of ``(..., time)``, by default centred by reflection.

    With ``lengths``, the frames past an item's last are zero.
    """
    if edges is None:
        edges = Edges(n_fft // 2, "reflect", False)
    if dft.should_multiply(n_fft):
        real, imag = stft_parts(waveform, window, n_fft, hop_length, edges, onesided, lengths)
        return torch.complex(real.transpose(-1, -2), imag.transpose(-1, -2))
    frames = unfold(_extended(waveform, hop_length, edges, lengths), n_fft, hop_length) * _full_window(window, n_fft)
    if lengths is not None:
        frames = padded.keep(frames, count_each_frames(lengths, n_fft, hop_length, edges), -2)
    return fft(frames, onesided).transpose(-1, -2)


def _inverse_rfft(spectra: Tensor, n_fft: int) -> Tensor:
    if spectra.numel() == 0:
        return fit_length(spectra.real, n_fft)
    if not spectra.is_cpu:
        # The bins at zero and at the Nyquist frequency have no imaginary part. A CPU ignores one; cuFFT need not.
        bins = torch.arange(spectra.shape[-1], device=spectra.device)
        spectra = torch.complex(spectra.real, spectra.imag * (2 * bins % n_fft != 0))
    frames: Tensor = torch.fft.irfft(spectra, n_fft)
    return frames


def _windowed_frames(spectrogram: Tensor, window: Tensor, lengths: Tensor | None) -> Tensor:
    n_fft = int(window.shape[0])
    if dft.should_multiply(n_fft):
        pairs = torch.view_as_real(spectrogram.resolve_conj()) if spectrogram.is_complex() else spectrogram
        return dft.invert(padded.keep(pairs, lengths, -2).transpose(-2, -3), window)
    if not spectrogram.is_complex():
        spectrogram = torch.complex(spectrogram[..., 0], spectrogram[..., 1])
    return _inverse_rfft(padded.keep(spectrogram, lengths).transpose(-1, -2), n_fft) * window


def inverse_gain(
    window: Tensor, n_fft: int, hop_length: int, n_frames: int, edge: int, length: int, lengths: Tensor | None = None
) -> Tensor:
    """What the inverse multiplies ``length`` samples by: 1 over the sum of ``window ** 2``.

    Where that sum is below 1e-13 of the largest square, the windows have erased the sample as far as float32 can tell,
    and the gain is zero. With ``lengths`` in frames, each item has a row of gains.
    """
    squares = _full_window(window, n_fft).square()
    frames = squares.expand([n_frames, n_fft])
    if lengths is not None:
        frames = padded.keep(frames[None], lengths, -2)
    weight = excerpt(overlap_add(frames, hop_length), edge, length)
    erased = weight <= 1e-13 * squares.detach().amax(0)
    return torch.where(erased, 0.0, torch.where(erased, 1.0, weight).reciprocal())


def istft(
    spectrogram: Tensor,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    edge: int,
    length: int | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """The waveform ``(..., time)`` whose STFT is nearest to the one-sided ``(..., freq, frame)``, less ``edge``.

    A spectrogram that is not complex has a last axis for the two parts.
    """
    frames = _windowed_frames(spectrogram, _full_window(window, n_fft), lengths)
    summed = overlap_add(frames, hop_length)
    size = summed.shape[-1] - 2 * edge if length is None else length
    gain = inverse_gain(window, n_fft, hop_length, frames.shape[-2], edge, size, lengths)
    if lengths is not None:
        if length is None:
            gain = padded.keep(gain, count_each_samples(lengths, n_fft, hop_length, edge))
        gain = gain.view([gain.shape[0]] + [1] * (summed.dim() - 2) + [gain.shape[1]])
    return excerpt(summed, edge, size) * gain
