"""The constant-Q transform. ``_design.constant_q`` says how it goes down from rate to rate."""

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.checks import check_length, check_positive, check_waveform
from sonograd._core.framing import Framing, as_rows, centred, count_frames, pad
from sonograd._core.graphs import is_for_onnx
from sonograd._core.precision import widen
from sonograd._core.tables import table_for
from sonograd._design.constant_q import C1, Plan, count_spread, count_taps, design_constant_q, plan_constant_q
from sonograd._ops.resample import interpolate
from sonograd.functional._fir import filter_frames
from sonograd.functional._lengths import item_lengths


def check_power(power: float | None) -> None:
    """Require the exponent of a magnitude, or none."""
    if power is not None:
        check_positive("power", power, "exponent")


def framing_of(plan: Plan) -> Framing:
    """All that the frames read of a clip."""
    return centred(2 * count_spread(plan, True) + 2, plan.hop_length, "constant")


def join_parts(parts: Tensor, power: float | None) -> Tensor:
    """The bins ``(..., bin, frame)`` or a power of their magnitudes, given a row for each real and imaginary part."""
    # After unflatten, the tracing ONNX exporter would take the number of frames for a constant.
    real, imag = parts.reshape([*parts.shape[:-2], int(parts.shape[-2]) // 2, 2, parts.shape[-1]]).unbind(-2)
    if power is not None and (power == 2 or is_for_onnx()):
        return safe.magnitude_of_parts(real, imag, float(power))
    bins = torch.view_as_complex(torch.stack([real, imag], -1))  # torch.complex would save both parts
    return bins if power is None else safe.magnitude(bins, float(power))


def find_bins(rows: Tensor, filters: Tensor, plan: Plan, power: float | None, lengths: Tensor | None) -> Tensor:
    """The transform ``(row, bin, frame)`` of ``(row, time)``, where all arguments are checked."""
    framing, hop = framing_of(plan), plan.hop_length
    # Whole hops of zeros at each end leave room for the decimators to ring in.
    margin = -(-count_spread(plan, False) // hop)
    n_hops = count_frames(rows.shape[1], framing) + 2 * margin
    signal = pad(padded.keep(rows, lengths), margin * hop, (n_hops - margin) * hop - rows.shape[1], "constant")
    tables, octaves = filters.split(count_taps(plan.stages)), []
    for stage, kernel, taps in zip(plan.stages, tables[::2], tables[1::2], strict=True):
        if stage.width > 0:
            signal = interpolate(signal, kernel.view(stage.hop, -1), stage.hop_before, stage.hop, n_hops * stage.hop)
        if stage.n_bins > 0:
            size, edge = 2 * stage.reach + 1, stage.reach - margin * stage.hop
            octaves.append(filter_frames(signal, taps.view(-1, size), None, Framing(size, stage.hop, edge, edge)))
    return join_parts(padded.keep(torch.cat(octaves[::-1], 1), padded.frame_counts(lengths, framing)), power)


def analyse_constant_q(
    waveform: Tensor, filters: Tensor, plan: Plan, power: float | None, lengths: Tensor | None
) -> Tensor:
    """The same for ``(..., time)``, with the checks."""
    check_power(power)
    check_waveform("waveform", waveform)
    check_length("waveform", waveform.shape[-1], 1)
    filters, lengths = table_for("waveform", waveform, "filters", filters), item_lengths("waveform", waveform, lengths)
    of_rows = None if lengths is None else padded.row_lengths(waveform, lengths)
    bins = find_bins(as_rows(widen(waveform)), filters, plan, power, of_rows)
    return bins if waveform.dim() == 2 else bins.reshape([*waveform.shape[:-1], plan.n_bins, bins.shape[2]])


def cqt(
    waveform: Tensor,
    sample_rate: float = 22050,
    hop_length: int = 512,
    f_min: float = C1,
    n_bins: int = 84,
    bins_per_octave: int = 12,
    *,
    gamma: float = 0.0,
    power: float | None = 1.0,
    lengths: Tensor | None = None,
) -> Tensor:
    """The constant-Q transform: a spectrogram whose bins are evenly spaced in pitch, the lower with longer windows.

    With ``b`` bins in an octave, bin ``k`` lies at ``f = f_min * 2 ** (k / b)``. Its window is ``w[n] = cos(pi * n / N)
    ** 2`` for ``abs(n) <= N / 2``, where ``N = sample_rate / (a * f + gamma)`` and ``a = (4 ** (1 / b) - 1) / (4 ** (1
    / b) + 1)``. Frame ``t`` is centred on sample ``t * hop_length``, and the clip has zeros beyond its ends::

        C[k, t] = sqrt(N) / sum(w) * sum_n w[n] * x[t * hop_length + n] * exp(-2j * pi * f * n / sample_rate)

    That is the scale of librosa's ``cqt`` and ``vqt``: a sine of amplitude 1 gives ``sqrt(N) / 2`` in its bin. Low bins
    are computed at lower rates. For noise and any hop, each bin is within 1e-3 of this sum. The error follows the
    level of the clip, so it is a larger share of a bin that is far weaker than the rest. Where a magnitude is zero, so
    is its gradient. The filters are designed on each call; :class:`sonograd.transforms.CQT` keeps them.

    Args:
        waveform: Samples, ``(..., time)``. A clip may be shorter than any window.
        sample_rate: Samples per second.
        hop_length: Samples from one frame to the next. A bin whose ``N`` is less than that skips some of the clip.
        f_min: The frequency of the lowest bin in Hz; by default the note C1.
        n_bins: The number of bins. The highest must not lie above the Nyquist frequency.
        bins_per_octave: 12 gives a bin to each semitone.
        gamma: Hz to add to every bandwidth. Above 0 this is the variable-Q transform, whose low bins follow changes in
            time more closely.
        power: The exponent of the magnitude, above zero, or ``None`` for the complex transform.
        lengths: The samples of each item of a padded batch. It gives what it would alone, and then zeros.

    Returns:
        The bins from low to high, ``(..., n_bins, 1 + time // hop_length)``.

    Example:
        >>> a4 = torch.sin(2 * torch.pi * 440 / 22050 * torch.arange(22050))
        >>> bins = cqt(a4)
        >>> bins.shape, int(bins[:, 20].argmax())  # 45 semitones above C1
        (torch.Size([84, 44]), 45)
    """
    plan = plan_constant_q(sample_rate, hop_length, f_min, n_bins, bins_per_octave, gamma)
    check_waveform("waveform", waveform)
    return analyse_constant_q(waveform, design_constant_q(plan, waveform.device), plan, power, lengths)
