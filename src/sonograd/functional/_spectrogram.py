"""The spectrogram and its inverse."""

import math
import warnings

import torch
from torch import Tensor

from sonograd._core import dft, padded, safe
from sonograd._core.checks import (
    check_bins,
    check_choice,
    check_integer,
    check_length,
    check_pad_mode,
    check_positive,
    check_tensor,
    check_waveform,
)
from sonograd._core.framing import excerpt
from sonograd._core.precision import restore, widen
from sonograd._core.stft import check_framing, check_window, choose_edges, istft, least_length, stft, stft_parts
from sonograd._core.tables import table_for
from sonograd._kernels.dispatch import is_constant
from sonograd.functional._lengths import item_lengths


def check_settings(
    pad: int, power: float | None, normalized: bool | str, center: bool, pad_mode: str, padding: str | None = None
) -> None:
    """Check what a spectrogram is given besides its sizes."""
    check_integer("pad", pad, 0)
    if power is not None:
        check_positive("power", power)
    if isinstance(normalized, str):
        check_choice("normalized", normalized, ["window", "frame_length"])
    elif not isinstance(normalized, bool):
        raise TypeError(f"normalized must be a bool, 'window' or 'frame_length', but got {normalized}")
    if center or padding is not None:
        check_pad_mode("pad_mode", pad_mode)


def warn_if_given(name: str, value: bool | None) -> None:
    """Warn of an argument that is accepted only so that programs written for torchaudio run."""
    if value is not None:
        warnings.warn(f"{name} has no effect, and can be left out", stacklevel=3)


def _normalizer(window: Tensor, n_fft: int, normalized: bool | str) -> Tensor | None:
    """What the transform is divided by, if anything."""
    if isinstance(normalized, str):
        if normalized == "frame_length":
            return window.new_full([], math.sqrt(n_fft))
    elif not normalized:
        return None
    return safe.power(window.square().sum(), 0.5).clamp_min(safe.floor())


def analysis_window(waveform: Tensor, window: Tensor, n_fft: int, normalized: bool | str) -> Tensor:
    """The window as it meets ``waveform``, with the normalisation in it."""
    window = table_for("waveform", waveform, "window", window)
    normalizer = _normalizer(window, n_fft, normalized)
    return window if normalizer is None else window / normalizer


def spectrogram(
    waveform: Tensor,
    pad: int,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    win_length: int,
    power: float | None,
    normalized: bool | str,
    center: bool = True,
    pad_mode: str = "reflect",
    onesided: bool = True,
    return_complex: bool | None = None,
    padding: str | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute the short-time Fourier transform, or a power of its magnitude.

    Gradients reach the waveform and the window. At a bin that is exactly zero, the gradient of the magnitude is zero
    for every ``power``. A clip shorter than the padding, which torchaudio refuses, is reflected as often as it takes.

    Args:
        waveform: Samples, ``(..., time)``. They may be complex if ``onesided`` is false.
        pad: Zeros to add at each end, before any centring.
        window: The window, ``(win_length,)``, on the waveform's device.
        n_fft: Samples in a frame.
        hop_length: Samples from one frame to the next.
        win_length: Samples in the window, which stands in the middle of the frame.
        power: The exponent of the magnitude, above zero, or ``None`` for the complex transform.
        normalized: ``True`` or ``"window"`` divides the transform by the window's Euclidean norm, and
            ``"frame_length"`` by ``sqrt(n_fft)``.
        center: Add ``n_fft // 2`` samples at each end, so that frame ``t`` is centred on sample ``t * hop_length``.
        pad_mode: What those samples are: ``"reflect"``, ``"constant"``, ``"replicate"`` or ``"circular"``.
        onesided: Keep only the ``n_fft // 2 + 1`` bins up to the Nyquist frequency.
        return_complex: Has no effect.
        padding: ``"same"`` overrides ``center``, and adds ``(n_fft - hop_length) // 2`` samples at each end, so that
            there is a frame for each whole hop if that difference is even. ``"same_ceil"`` then adds zeros, to give a
            part of a hop its frame too. ``"center"`` is ``center=True``.
        lengths: The samples of each item of a padded batch. Its frames are what it would give alone, and then zeros.

    Returns:
        The spectrogram, ``(..., freq, time)``, in float32 or wider.

    Example:
        >>> spectrogram(torch.randn(2, 16000), 0, torch.hann_window(400), 400, 160, 400, 2.0, False).shape
        torch.Size([2, 201, 101])
    """
    warn_if_given("return_complex", return_complex)
    check_framing(n_fft, hop_length, win_length)
    check_settings(pad, power, normalized, center, pad_mode, padding)
    edges = choose_edges(n_fft, hop_length, center, pad_mode, padding)
    check_window(window, win_length)
    check_waveform("waveform", waveform, allow_complex=not onesided)
    check_length("waveform", waveform.shape[-1], max(least_length(n_fft, hop_length, edges), 1) - 2 * pad)
    lengths = item_lengths("waveform", waveform, lengths)

    window = analysis_window(waveform, window, n_fft, normalized)
    waveform = widen(waveform)
    if pad > 0:
        waveform = padded.pad(waveform, pad, pad, "constant", lengths)
        if lengths is not None:
            lengths = lengths + 2 * pad
    if power is not None and dft.should_multiply(n_fft):
        real, imag = stft_parts(waveform, window, n_fft, hop_length, edges, onesided, lengths)
        return safe.magnitude_of_parts(real, imag, power).transpose(-1, -2)
    transform = stft(waveform, window, n_fft, hop_length, edges, onesided, lengths)
    if power is None:
        return transform
    if torch.jit.is_scripting():
        return safe.magnitude(transform, power)
    return safe.magnitude(transform, power, is_constant(transform))


def inverse_spectrogram(
    spectrogram: Tensor,
    length: int | None,
    pad: int,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    win_length: int,
    normalized: bool | str,
    center: bool = True,
    pad_mode: str = "reflect",
    onesided: bool = True,
    padding: str | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute the waveform whose complex spectrogram is nearest to the given one, in the least-squares sense.

    Gradients reach the spectrogram and the window. A sample that the windows erase, such as the first one under a
    Hann window with ``center=False``, comes back as zero, where torchaudio raises. The samples next to it are divided
    by a small number, so they magnify any error in the spectrogram.

    Args:
        spectrogram: Complex values, ``(..., freq, time)``, or their real pairs ``(..., freq, time, 2)``.
        length: Samples to return; zeros make up for any that the frames do not reach. ``None`` returns the shortest
            clip that has this many frames.
        pad: The ``pad`` of the forward transform. It is removed only if ``length`` is given.
        window: The window of the forward transform, ``(win_length,)``, on the spectrogram's device.
        n_fft: Samples in a frame.
        hop_length: Samples from one frame to the next, at most ``win_length``.
        win_length: Samples in the window.
        normalized: The normalisation to undo; see :func:`spectrogram`.
        center: Whether the forward transform was centred.
        pad_mode: Has no effect, since the padding is cut off.
        onesided: Whether there are ``n_fft // 2 + 1`` bins or ``n_fft``. Those above the Nyquist frequency are ignored.
        padding: The ``padding`` of the forward transform. With ``"same"``, each frame gives a hop of samples.
        lengths: The frames of each item of a padded batch. Its samples are what it would give alone, and then zeros.

    Returns:
        The real waveform, ``(..., time)``.

    Example:
        >>> waveform, window = torch.randn(8000), torch.hann_window(400)
        >>> transform = spectrogram(waveform, 0, window, 400, 100, 400, None, False)
        >>> torch.allclose(inverse_spectrogram(transform, 8000, 0, window, 400, 100, 400, False), waveform, atol=1e-5)
        True
    """
    check_framing(n_fft, hop_length, win_length, invertible=True)
    check_settings(pad, None, normalized, False, pad_mode)
    check_window(window, win_length)
    check_tensor("spectrogram", spectrogram)
    n_bins, is_pairs = n_fft // 2 + 1 if onesided else n_fft, not spectrogram.is_complex()
    if is_pairs and not (spectrogram.is_floating_point() and spectrogram.dim() > 2 and spectrogram.shape[-1] == 2):
        raise ValueError(
            "spectrogram must be complex, as it is with power=None, or real pairs (..., freq, time, 2), "
            + f"but got {spectrogram.dtype} of the shape {list(spectrogram.shape)}"
        )
    grid = spectrogram[..., 0] if is_pairs else spectrogram
    check_bins("spectrogram", grid, n_bins, f"for n_fft={n_fft}")
    check_length("spectrogram", grid.shape[-1], 1, "frames")

    window = table_for("spectrogram", spectrogram, "window", window)
    bins = widen(spectrogram) if onesided else widen(spectrogram).narrow(grid.dim() - 2, 0, n_fft // 2 + 1)
    edge = choose_edges(n_fft, hop_length, center, pad_mode, padding).width
    lengths = item_lengths("spectrogram", grid, lengths, 2)
    if length is None:
        waveform = istft(bins, window, n_fft, hop_length, edge, None, lengths)
    else:
        check_integer("length", length, 0)
        waveform = excerpt(istft(bins, window, n_fft, hop_length, edge, pad + length, lengths), pad, length)
    normalizer = _normalizer(window, n_fft, normalized)
    return restore(waveform if normalizer is None else waveform * normalizer, spectrogram)
