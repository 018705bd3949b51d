"""A spectrogram and the bands that follow it, in one kernel."""

from torch import Tensor

from sonograd._core import padded
from sonograd._core.framing import as_rows
from sonograd._core.graphs import is_exported
from sonograd._core.precision import widen
from sonograd._core.stft import check_framing, choose_edges, least_length
from sonograd._core.tables import table_for
from sonograd._kernels.bands import Analysis, fused_bands, is_served
from sonograd._kernels.dispatch import is_large, is_plain, needs_gradient
from sonograd.functional._lengths import item_lengths
from sonograd.functional._spectrogram import analysis_window, check_settings
from sonograd.transforms._spectrogram import Spectrogram


def try_fused(
    spectrogram: Spectrogram,
    bank: Tensor,
    waveform: Tensor,
    lengths: Tensor | None,
    root_guard: tuple[float, float] | None = None,
) -> Tensor | None:
    """``apply_bank(spectrogram(waveform, lengths), bank)``, or ``None`` if no kernel serves that.

    With a ``root_guard``, which is a floor and an offset, the bank gathers the roots of the guarded powers. A call that
    is wrong raises what the plain route raises.
    """
    if not (isinstance(waveform, Tensor) and not is_exported() and is_large(waveform.numel())):
        return None
    if not (is_plain(spectrogram, Spectrogram) and waveform.is_floating_point()):
        return None
    if spectrogram.power not in ((1, 2) if root_guard is None else (2,)) or spectrogram.pad or not spectrogram.onesided:
        return None
    n_fft, hop_length, window = spectrogram.n_fft, spectrogram.hop_length, spectrogram.window
    check_framing(n_fft, hop_length, spectrogram.win_length)
    center, pad_mode, padding = spectrogram.center, spectrogram.pad_mode, spectrogram.padding
    check_settings(spectrogram.pad, spectrogram.power, spectrogram.normalized, center, pad_mode, padding)
    edges = choose_edges(n_fft, hop_length, center, pad_mode, padding)
    fits = (
        waveform.dim() > 0
        and waveform.shape[-1] >= least_length(n_fft, hop_length, edges)
        and waveform.device == window.device == bank.device
        and bank.is_floating_point()
        and window.shape == (spectrogram.win_length,)
    )
    analysis = Analysis(n_fft, hop_length, edges, spectrogram.power == 2 and root_guard is None, *(root_guard or ()))
    if not fits or not is_served(samples := widen(waveform), window, bank, analysis):
        return None
    lengths = item_lengths("waveform", waveform, lengths)
    window = analysis_window(waveform, window, n_fft, spectrogram.normalized)
    bank = table_for("waveform", waveform, "fb", bank) if needs_gradient(waveform) else bank.float()
    bands = fused_bands(
        as_rows(samples), window, bank, analysis, None if lengths is None else padded.row_lengths(waveform, lengths)
    )
    return bands.view(*waveform.shape[:-1], *bands.shape[1:]).mT
