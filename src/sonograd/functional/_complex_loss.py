"""Distances between complex spectrograms, and between phases. Each function gives one value for each row."""

import math

from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.framing import Framing, count_each_samples, count_samples, full_window
from sonograd._core.graphs import replaced
from sonograd._ops.istft import inverse_gain, istft
from sonograd._ops.stft import stft
from sonograd._ops.stft_loss import row_means
from sonograd.functional._pairs import Signals
from sonograd.functional._polar import power_law
from sonograd.functional._spectral_loss import resolve, row_terms


def _mean_distance(x: Tensor, y: Tensor, n_frames: Tensor | None, exponent: float, squared: bool) -> Tensor:
    """That of two spectrograms ``(row, frame, bin)``, which are zero past their ``n_frames``."""
    error = x - y if exponent == 1 else power_law(x, exponent) - power_law(y, exponent)
    return row_means(safe.magnitude(error, 2.0 if squared else 1.0), n_frames)


def complex_distance(signals: Signals, views: list[tuple[Tensor, Framing]], exponent: float, squared: bool) -> Tensor:
    """The distance of the compressed spectrograms, averaged over several windows and framings."""
    if exponent == 1:  # the STFT is linear, so this is the distance of the error's magnitudes from those of silence
        error, weight = signals.estimate - signals.target, 1 / len(views)
        against_silence = replaced(signals, estimate=error, target=error.new_zeros([]).expand(error.shape))
        resolutions = [
            resolve(window, None, framing, 1.0, 0.0, lin_squared=squared, w_log=0.0, w_lin=weight)
            for window, framing in views
        ]
        return row_terms(against_silence, resolutions).sum((0, 2))
    distances = []
    for window, framing in views:
        x, y = (stft(each, window, signals.lengths, framing) for each in (signals.estimate, signals.target))
        distances.append(_mean_distance(x, y, padded.frame_counts(signals.lengths, framing), exponent, squared))
    return sum(distances[1:], distances[0]) / len(views)


def inconsistency(
    spectra: Tensor, n_frames: Tensor | None, window: Tensor, framing: Framing, exponent: float, squared: bool
) -> Tensor:
    """The distance of ``(row, bin, frame)`` from the STFT of its own inverse. The framing adds nothing to the clip."""
    window, count = full_window(window, framing.size), spectra.shape[-1]
    gain = inverse_gain(window, count, n_frames, framing, count_samples(count, framing))
    signal = istft(spectra, window, gain, n_frames, framing)
    nearest = stft(signal, window, None if n_frames is None else count_each_samples(n_frames, framing), framing)
    return _mean_distance(padded.keep(spectra, n_frames).mT, nearest, n_frames, exponent, squared)


def _mean_size(angles: Tensor, n_frames: Tensor | None) -> Tensor:
    sizes = (angles - math.tau * (angles.detach() / math.tau).round()).abs()
    return padded.mean(padded.mean(sizes, n_frames), None, -2)[:, 0, 0]


def phase_distances(error: Tensor, n_frames: Tensor | None) -> list[Tensor]:
    """The mean size, modulo a turn, of an error of phase ``(row, bin, frame)``, and of its steps along each axis."""
    error, n_steps = padded.keep(error, n_frames), None if n_frames is None else n_frames - 1
    along_bins, along_frames = error[:, 1:] - error[:, :-1], error[..., 1:] - error[..., :-1]
    return [_mean_size(error, n_frames), _mean_size(along_bins, n_frames), _mean_size(along_frames, n_steps)]
