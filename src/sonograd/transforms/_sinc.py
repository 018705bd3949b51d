"""Windowed-sinc filters without delay, and the bands between them."""

import math
from collections.abc import Sequence, Sized

import torch
from torch import Tensor, nn

from sonograd._core.buffers import TableModule
from sonograd._core.checks import check_frequency, check_integer
from sonograd._core.limits import check_limit
from sonograd._design.banks import spaced_in_mels
from sonograd._design.fir import design_lowpass
from sonograd.functional._lengths import as_lengths
from sonograd.functional._sinc import choose_reach, filter_band, split_at
from sonograd.streaming._rules import Rule, frames


class _Sinc(TableModule):
    """The taps are designed on each call, on the device of the input. Only a cutoff that is a tensor is a table."""

    #: The attributes that hold the cutoffs, in rising order.
    _names: tuple[str, ...]
    _rejects: bool
    #: A cutoff in a checkpoint is the user's choice, however near it lies to the present one.
    _tolerance = 0.0

    def __init__(self, sample_rate: float, cutoffs: Sequence[float | Tensor], zeros: float, n_taps: int | None) -> None:
        super().__init__()
        self.sample_rate, self.zeros, self.n_taps = sample_rate, zeros, n_taps
        for name, cutoff in zip(self._names, cutoffs, strict=True):
            if type(cutoff) is Tensor and not (cutoff.requires_grad or cutoff.is_complex()):
                # One from the meta device has no values until a checkpoint brings them.
                values = torch.full(cutoff.shape, math.nan, device="cpu") if cutoff.is_meta else cutoff
                self._register_table(name, values)
            else:
                setattr(self, name, cutoff)
        self._reach()  # which checks the settings

    def _cutoffs(self) -> dict[str, float | Tensor]:
        return {name: getattr(self, name) for name in self._names}

    def _reach(self) -> int:
        return choose_reach(self.sample_rate, self._cutoffs(), self.zeros, self.n_taps)

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        cutoffs = (f"{name}={cutoff}, " for name, cutoff in self._cutoffs().items() if not isinstance(cutoff, Tensor))
        return f"sample_rate={self.sample_rate}, {''.join(cutoffs)}n_taps={2 * self._reach() + 1}"

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The samples of the output, which are those of the input."""
        return as_lengths(lengths)

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Filter ``(..., time)``, for a padded batch up to each item's ``lengths``."""
        return filter_band(waveform, self.sample_rate, self._cutoffs(), self._rejects, self.zeros, self.n_taps, lengths)

    def streaming_rule(self) -> Rule:
        """A sample waits for half of the filter."""
        return frames(2 * self._reach() + 1, left=self._reach())


class LowpassSinc(_Sinc):
    """Keep the frequencies below a cutoff, without delay; see :func:`sonograd.functional.lowpass_sinc`.

    Args:
        sample_rate: Samples per second.
        cutoff_freq: In Hz. A ``Parameter`` is trained, and another tensor becomes a buffer. Both need ``n_taps``.
            A buffer that was made on the meta device is NaN after ``to_empty``, until you load a checkpoint.
        zeros: Zero crossings of the sinc on each side. More make the filter sharper.
        n_taps: An odd length, which takes the place of ``zeros``.

    Example:
        >>> LowpassSinc(16000, 2000)
        LowpassSinc(sample_rate=16000, cutoff_freq=2000, n_taps=65)
    """

    _names, _rejects = ("cutoff_freq",), False

    def __init__(
        self, sample_rate: float, cutoff_freq: float | Tensor, zeros: float = 8, *, n_taps: int | None = None
    ) -> None:
        super().__init__(sample_rate, [cutoff_freq], zeros, n_taps)


class HighpassSinc(_Sinc):
    """Keep what the :class:`LowpassSinc` with the same arguments removes.

    Example:
        >>> highpass = HighpassSinc(16000, torch.nn.Parameter(torch.tensor(500.0)), n_taps=255)
        >>> highpass(torch.randn(2, 4000)).square().sum().backward()
        >>> bool(highpass.cutoff_freq.grad < 0)  # a higher cutoff would let less through
        True
    """

    _names, _rejects = ("cutoff_freq",), True

    def __init__(
        self, sample_rate: float, cutoff_freq: float | Tensor, zeros: float = 8, *, n_taps: int | None = None
    ) -> None:
        super().__init__(sample_rate, [cutoff_freq], zeros, n_taps)


class _Band(_Sinc):
    _names = "low_freq", "high_freq"

    def __init__(
        self,
        sample_rate: float,
        low_freq: float | Tensor,
        high_freq: float | Tensor,
        zeros: float = 8,
        *,
        n_taps: int | None = None,
    ) -> None:
        super().__init__(sample_rate, [low_freq, high_freq], zeros, n_taps)


class BandpassSinc(_Band):
    """Keep the frequencies between two cutoffs, without delay; see :func:`sonograd.functional.bandpass_sinc`.

    Args:
        sample_rate: Samples per second.
        low_freq: The lower cutoff in Hz. Either cutoff may be a ``Parameter``, which is trained and needs ``n_taps``.
        high_freq: The upper cutoff.
        zeros: Zero crossings of the lower sinc on each side.
        n_taps: An odd length, which takes the place of ``zeros``.

    Example:
        >>> BandpassSinc(16000, 300, 3400)(torch.randn(2, 16000)).shape
        torch.Size([2, 16000])
    """

    _rejects = False


class BandrejectSinc(_Band):
    """Keep what the :class:`BandpassSinc` with the same arguments removes.

    Example:
        >>> BandrejectSinc(16000, 900, 1100, zeros=32)(torch.randn(2, 16000)).shape
        torch.Size([2, 16000])
    """

    _rejects = True


class _Lowpasses(TableModule):
    """As in the checkpoints of julius and AudioCraft, the taps are ``(cutoff, 1, tap)``."""

    filters: Tensor

    def __init__(self, taps: Tensor) -> None:
        super().__init__()
        self._register_table("filters", taps[:, None])


def _as_numbers(cutoffs: Sequence[float]) -> list[float]:
    if isinstance(cutoffs, str) or not isinstance(cutoffs, Sized) or getattr(cutoffs, "ndim", 1) != 1:
        raise TypeError(f"cutoffs must be a sequence of frequencies in Hz, but got {cutoffs!r}")
    if any(getattr(cutoff, "requires_grad", False) for cutoff in cutoffs):
        raise ValueError("cutoffs must be fixed, but they require a gradient; BandpassSinc has cutoffs that train")
    return [float(cutoff) for cutoff in cutoffs]


class SplitBands(nn.Module):
    """Split a waveform into frequency bands at its own rate, which add up to it again.

    Each band is the difference of two neighbouring filters of :func:`sonograd.functional.lowpass_sinc`, and the last is
    the rest. All have the length that ``zeros`` gives the lowest. The results and the checkpoints are those of julius's
    ``SplitBands``, except that the bands stand before time and not first. :class:`PQMF` gives bands at a lower rate.

    Args:
        sample_rate: Samples per second.
        n_bands: The number of bands, which are then equally wide in mels.
        cutoffs: Instead of ``n_bands``, the borders between the bands in Hz, in rising order.
        zeros: Zero crossings of the lowest sinc on each side. More make the borders sharper.

    Example:
        >>> waveform = torch.randn(2, 24000)
        >>> bands = SplitBands(24000, 8)(waveform)
        >>> bands.shape, torch.allclose(bands.sum(-2), waveform, atol=1e-5)
        (torch.Size([2, 8, 24000]), True)
    """

    def __init__(
        self,
        sample_rate: float,
        n_bands: int | None = None,
        cutoffs: Sequence[float] | None = None,
        *,
        zeros: float = 8,
    ) -> None:
        super().__init__()
        check_frequency("sample_rate", sample_rate)
        if n_bands is not None and cutoffs is None:
            n_bands = check_integer("n_bands", n_bands, 1, "bands")
            cutoffs = spaced_in_mels(0.0, sample_rate / 2, n_bands + 1, "htk")[1:-1].tolist()
        elif n_bands is not None or cutoffs is None:
            raise ValueError(f"give either n_bands or cutoffs, but got n_bands={n_bands} and cutoffs={cutoffs}")
        self.sample_rate, self.zeros, self.cutoffs = sample_rate, zeros, _as_numbers(cutoffs)
        self.n_bands, self.lowpass = len(self.cutoffs) + 1, None
        if self.cutoffs:
            reach = choose_reach(sample_rate, {f"cutoffs[{i}]": hz for i, hz in enumerate(self.cutoffs)}, zeros, None)
            check_limit("n_bands times the taps for these zeros and cutoffs", self.n_bands * (2 * reach + 1), "table")
            relative = torch.tensor(self.cutoffs, dtype=torch.float64, device="cpu") / float(sample_rate)
            self.lowpass = _Lowpasses(design_lowpass(relative, reach))

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"sample_rate={self.sample_rate}, n_bands={self.n_bands}"

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The samples of each band, which are those of the input."""
        return as_lengths(lengths)

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Split ``(..., time)`` into ``(..., band, time)``, for a padded batch up to each item's ``lengths``."""
        return split_at(waveform, None if self.lowpass is None else self.lowpass.filters[:, 0], lengths)

    def streaming_rule(self) -> Rule:
        """A sample waits for half of the filters."""
        size = 1 if self.lowpass is None else self.lowpass.filters.shape[-1]
        return frames(size, left=size // 2)
