"""Applying a bank of FIR filters, for the operations that design one."""

from torch import Tensor

from sonograd._core import padded
from sonograd._core.framing import Framing, centred
from sonograd._core.precision import restore, widen
from sonograd._ops.fir import fir
from sonograd._ops.strided_fir import strided_fir


def correlate(signal: Tensor, taps: Tensor, lengths: Tensor | None, mode: str) -> Tensor:
    """Filter ``(..., time)`` into ``(..., band, time)`` without delay, by an odd number of taps ``(..., band, tap)``.

    That is ``sum_k taps[k] * signal[t + k - len(taps) // 2]``, where the signal is padded in this ``mode``.
    """
    return restore(fir(widen(signal), taps, lengths, centred(int(taps.shape[-1]), 1, mode)), signal)


def filter_frames(signal: Tensor, taps: Tensor, lengths: Tensor | None, framing: Framing) -> Tensor:
    """The inner products ``(..., band, frame)`` of the frames of ``(..., time)`` with taps ``(band, tap)``."""
    signal = padded.keep(signal, lengths)
    outputs = fir(signal, taps, None, framing) if framing.hop == 1 else strided_fir(signal, taps, framing)
    return padded.keep(outputs, padded.frame_counts(lengths, framing))
