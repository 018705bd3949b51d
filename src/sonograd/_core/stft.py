"""The short-time Fourier transform and its least-squares inverse.

``torch.stft`` and ``torch.istft`` are not used: the first has a backward pass that is not deterministic on CUDA, the
second waits for the device and refuses a window that is zero at the clip's edge, and neither takes an empty batch.
"""

import torch
from torch import Tensor

from sonograd._core.checks import check_integer, check_tensor
from sonograd._core.framing import fit_length, overlap_add, pad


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


def check_length(name: str, length: int, least: int, unit: str = "samples") -> None:
    """Require a clip to be long enough."""
    if length < least:
        raise ValueError(f"{name} is too short: the minimum length in {unit} is {least}, but got {length}")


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


def stft(
    waveform: Tensor,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    center: bool = True,
    pad_mode: str = "reflect",
    onesided: bool = True,
) -> Tensor:
    """The unscaled complex spectrogram ``(..., freq, frame)`` of ``(..., time)``."""
    if center:
        waveform = pad(waveform, n_fft // 2, n_fft // 2, pad_mode)
    frames = waveform.unfold(-1, n_fft, hop_length) * _full_window(window, n_fft)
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


def istft(
    spectrogram: Tensor, window: Tensor, n_fft: int, hop_length: int, center: bool = True, length: int | None = None
) -> Tensor:
    """The waveform ``(..., time)`` whose STFT is nearest to the one-sided ``(..., freq, frame)``.

    Each sample is the sum of ``window * frame`` over its frames, divided by the sum of ``window ** 2``. Where that sum
    is below 1e-13 of the largest square, the windows have erased the sample as far as float32 can tell, and it comes
    back as zero.
    """
    window = _full_window(window, n_fft)
    frames = _inverse_rfft(spectrogram.transpose(-1, -2), n_fft)
    summed = overlap_add(frames * window, hop_length)
    squares = window.square()
    weight = overlap_add(squares.expand([frames.shape[-2], n_fft]), hop_length)

    start = n_fft // 2 if center else 0
    if length is None:
        length = summed.shape[-1] - 2 * start
    weight = weight[start : start + length]
    erased = weight <= 1e-13 * squares.detach().amax()
    gain = torch.where(erased, 0.0, torch.where(erased, 1.0, weight).reciprocal())
    return fit_length(summed[..., start : start + length] * gain, length)
