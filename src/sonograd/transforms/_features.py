"""Features of frames: centroids, decibels, slopes over time, and normalisation over a sliding window."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from sonograd._core.checks import check_count, check_frequency, check_non_negative
from sonograd._core.framing import centred
from sonograd.functional._decibels import amplitude_to_DB
from sonograd.functional._features import check_deltas, compute_deltas, spectral_centroid
from sonograd.functional._lengths import as_lengths
from sonograd.functional._normalization import check_settings, sliding_window_cmn
from sonograd.streaming._reach import Reach
from sonograd.streaming._rules import Overlapping, Rule, frames, pointwise, refuse, refuse_circular
from sonograd.transforms._spectrogram import FramedModule


class KeepsLength(nn.Module):
    """A module whose output has as many frames as its input."""

    @torch.jit.export
    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The frames of the output, which are those of the input."""
        return as_lengths(lengths)


class SpectralCentroid(FramedModule):
    """The mean frequency of each frame, weighted by magnitude. A silent frame has the centroid 0 and no gradient.

    Args:
        sample_rate: Samples per second.
        n_fft: Samples in a frame.
        win_length: Samples in the window; by default ``n_fft``.
        hop_length: Samples from one frame to the next; by default ``win_length // 2``.
        pad: Zeros to add at each end, before the frames are centred.
        window_fn: Makes the window from its length.
        wkwargs: Further arguments of ``window_fn``.

    Example:
        >>> SpectralCentroid(16000)(torch.zeros(600))
        tensor([0., 0., 0., 0.])
    """

    __constants__ = ("sample_rate", "n_fft", "win_length", "hop_length", "pad")

    def __init__(
        self,
        sample_rate: int,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: Callable[..., Tensor] = torch.hann_window,
        wkwargs: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(n_fft, win_length, hop_length, window_fn, wkwargs, invertible=False)
        check_frequency("sample_rate", sample_rate)
        self.sample_rate = sample_rate
        self.pad = check_count("pad", pad, "frame")

    def forward(self, waveform: Tensor) -> Tensor:
        """Transform ``(..., time)`` into frequencies in Hz, ``(..., frame)``."""
        return spectral_centroid(
            waveform, self.sample_rate, self.pad, self.window, self.n_fft, self.hop_length, self.win_length
        )

    def streaming_rule(self) -> Rule:
        """A frame waits for its last sample."""
        return self._frames_rule(centred(self.n_fft, self.hop_length), self.pad)


def refuse_peak(module: nn.Module, top_db: float | None, cure: str) -> None:
    """Refuse to stream a floor that depends on the peak."""
    if top_db is not None:
        refuse(module, f"top_db={top_db} puts a floor below the peak of the whole clip", cure)


class AmplitudeToDB(KeepsLength):
    """Convert powers or magnitudes to decibels, with a floor of 1e-10 on the input.

    See :func:`sonograd.functional.amplitude_to_DB` for gradients, and for the axes over which the peak is taken.

    Args:
        stype: ``"power"`` for ``10 log10(x)``; ``"magnitude"`` or ``"amplitude"`` for ``20 log10(x)``, as is any
            other word, with a warning.
        top_db: If given, no value lies more than this many decibels below the peak.
        per_item: Take the peak of each index of the first axis alone.

    Example:
        >>> AmplitudeToDB()(torch.tensor([100.0, 1.0, 0.0]))
        tensor([  20.,    0., -100.])
    """

    __constants__ = ("multiplier", "amin", "ref_value", "db_multiplier")

    def __init__(self, stype: str = "power", top_db: float | None = None, *, per_item: bool = False) -> None:
        super().__init__()
        if stype not in ("power", "magnitude", "amplitude"):
            warnings.warn(f"stype={stype!r} is not 'power', and so is taken for 'magnitude'", stacklevel=2)
        if top_db is not None:
            check_non_negative("top_db", top_db)
        self.stype = stype
        self.top_db = None if top_db is None else float(top_db)
        self.per_item = per_item
        self.multiplier = 10.0 if stype == "power" else 20.0
        self.amin = 1e-10
        self.ref_value = 1.0
        self.db_multiplier = 0.0

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"stype={self.stype!r}, top_db={self.top_db}, per_item={self.per_item}"

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Convert ``x``, which is usually ``(..., freq, time)``, for a padded batch up to each item's ``lengths``."""
        return amplitude_to_DB(x, self.multiplier, self.amin, self.db_multiplier, self.top_db, self.per_item, lengths)

    def streaming_rule(self) -> Rule:
        """Each value stands alone, if there is no floor below the peak."""
        refuse_peak(self, self.top_db, "pass top_db=None")
        return pointwise()


class ComputeDeltas(KeepsLength):
    """The slope of features over time; see :func:`sonograd.functional.compute_deltas`.

    Args:
        win_length: Frames in the neighbourhood, at least 3.
        mode: How the ends are padded: ``"replicate"``, ``"reflect"``, ``"constant"`` or ``"circular"``.

    Example:
        >>> ComputeDeltas()(torch.randn(2, 13, 100)).shape
        torch.Size([2, 13, 100])
    """

    __constants__ = ("win_length",)

    def __init__(self, win_length: int = 5, mode: str = "replicate") -> None:
        super().__init__()
        self.win_length = check_deltas(win_length, mode)
        self.mode = mode

    def forward(self, specgram: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., time)`` into slopes of the same shape, for a padded batch up to each item's ``lengths``."""
        return compute_deltas(specgram, self.win_length, self.mode, lengths)

    def streaming_rule(self) -> Rule:
        """A slope waits for the frames ahead of it."""
        refuse_circular(self, "mode", self.mode)
        width = (self.win_length - 1) // 2
        return frames(2 * width + 1, 1, width)


class SlidingWindowCmn(KeepsLength):
    """Subtract from each frame the mean of a window of frames; see :func:`sonograd.functional.sliding_window_cmn`.

    Args:
        cmn_window: A window holds a frame and this many before it or, if centred, this many in all. It may be
            infinite.
        min_cmn_window: Unless centred, a window at the start of the clip looks ahead as far as this frame.
        center: Centre each window on its frame, as far as the clip allows.
        norm_vars: Also divide by the window's standard deviation. Without any, the result and its gradient are zero.

    Example:
        >>> SlidingWindowCmn(norm_vars=True)(torch.randn(2, 3000, 80)).shape
        torch.Size([2, 3000, 80])
    """

    def __init__(
        self, cmn_window: int = 600, min_cmn_window: int = 100, center: bool = False, norm_vars: bool = False
    ) -> None:
        super().__init__()
        size, least = check_settings(cmn_window, min_cmn_window)
        # TorchScript needs integers. One that is given as such stays, since saved streams are compared with it.
        self.cmn_window = cmn_window if isinstance(cmn_window, Integral) else size
        self.min_cmn_window = min_cmn_window if isinstance(min_cmn_window, Integral) else least
        self.center = center
        self.norm_vars = norm_vars

    def forward(self, specgram: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Normalise ``(..., time, freq)``, for a padded batch up to each item's ``lengths``."""
        return sliding_window_cmn(specgram, self.cmn_window, self.min_cmn_window, self.center, self.norm_vars, lengths)

    def streaming_rule(self) -> Rule:
        """A frame waits for the end of its window."""
        # Near either end of a clip the window does not shrink but moves, so an excerpt must keep all of it.
        size, least = check_settings(self.cmn_window, self.min_cmn_window)
        ahead, least = ((size - 1) // 2, size) if self.center else (0, max(least, 1))
        return Overlapping(Reach(first=-max(size, least), last=ahead, least=least), (-2, -2))
