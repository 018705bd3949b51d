"""Critically sampled filter banks."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from sonograd._core.buffers import TableModule
from sonograd._core.checks import check_integer, check_non_negative, check_positive, check_range
from sonograd._core.framing import count_each_frames, count_each_samples
from sonograd._core.limits import check_limit
from sonograd._design.fir import choose_pqmf_cutoff, design_pqmf, pqmf_error
from sonograd.functional._filter_banks import band_framing, inverse_mdct, join_bands, mdct, mdct_framing, split_bands
from sonograd.functional._lengths import as_lengths
from sonograd.streaming._reach import of_frames, of_overlap_add
from sonograd.streaming._rules import Overlapping, Rule


def _warn_if_poor(subbands: int, taps: int, cutoff_ratio: float, beta: float) -> None:
    error = pqmf_error(subbands, taps, cutoff_ratio, beta)
    if error > 1e-4:
        best = choose_pqmf_cutoff(subbands, taps, beta)
        is_curable = best != cutoff_ratio and pqmf_error(subbands, taps, best, beta) <= 1e-4
        cure = f"cutoff_ratio={best}" if is_curable else f"taps={16 * subbands} and beta=9.0"
        warnings.warn(
            f"with {subbands} bands and taps={taps}, the error of a round trip through PQMF is only "
            f"{-10 * math.log10(error):.0f} dB below the signal; for 40 dB or more, pass {cure}",
            stacklevel=3,
        )


class PQMF(TableModule):
    """Split a signal into bands at a lower rate and join them again, in Parallel WaveGAN's design (8674037).

    A round trip has no delay. With four bands its error is some 60 dB down, except at the very ends, and other numbers
    of bands reach that with about 16 taps for each. Coqui's class of this name is a different filter bank. Both
    directions take the ``lengths`` of a padded batch, in steps of their own input.

    Args:
        subbands: The number of bands.
        taps: The order of the filters, which is even.
        cutoff_ratio: The cutoff of the prototype, as a fraction of the Nyquist frequency. By default it is the
            original's 0.142 for four bands, and for others the one that gives the best round trip. There is a warning
            if that default leaves an error above -40 dB.
        beta: The shape of its Kaiser window.

    Example:
        >>> pqmf = PQMF()
        >>> bands = pqmf.analysis(torch.randn(2, 1, 8000))
        >>> bands.shape, pqmf.synthesis(bands).shape
        (torch.Size([2, 4, 2000]), torch.Size([2, 1, 8000]))
    """

    analysis_filter: Tensor
    synthesis_filter: Tensor

    def __init__(self, subbands: int = 4, taps: int = 62, cutoff_ratio: float | None = None, beta: float = 9.0) -> None:
        super().__init__()
        subbands, taps = check_integer("subbands", subbands, 1, "bands"), check_integer("taps", taps, 2, "taps")
        if taps % 2 == 1:
            raise ValueError(f"taps must be even, but got {taps}")
        check_limit("subbands times taps", subbands * max(subbands, taps), "table")
        check_non_negative("beta", beta, "beta")
        if cutoff_ratio is None:
            cutoff_ratio = 0.142 if subbands == 4 else choose_pqmf_cutoff(subbands, taps, beta)
            _warn_if_poor(subbands, taps, cutoff_ratio, beta)
        check_positive("cutoff_ratio", cutoff_ratio)
        check_range("cutoff_ratio", cutoff_ratio, 0, 1)
        self.subbands, self.taps, self.cutoff_ratio, self.beta = subbands, taps, cutoff_ratio, beta
        # The shapes are those of the original's checkpoints.
        analysis, synthesis = design_pqmf(subbands, taps, cutoff_ratio, beta)
        self._register_table("analysis_filter", analysis[:, None])
        self._register_table("synthesis_filter", synthesis[None])

    def analysis(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Split ``(..., channels, time)`` into ``(..., channels * subbands, time // subbands)``, channel by channel."""
        return split_bands(x, self.analysis_filter[:, 0], lengths)

    @torch.jit.export
    def synthesis(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Join ``(..., channels * subbands, time)`` into ``(..., channels, time * subbands)``."""
        return join_bands(x, self.synthesis_filter[0], lengths)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The same as ``analysis``."""
        return self.analysis(x, lengths)

    @torch.jit.export
    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The steps of the bands, for clips that have these numbers of samples."""
        return as_lengths(lengths) // self.subbands

    def streaming_rule(self) -> Rule:
        """That of ``analysis``."""
        return Overlapping(of_frames(band_framing(*self.analysis_filter[:, 0].shape)))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        state_dict.pop(prefix + "updown_filter", None)  # the original drops and inserts samples by a convolution
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class _Lapped(TableModule):
    window: Tensor

    def __init__(self, frame_len: int, padding: str = "same") -> None:
        super().__init__()
        frame_len = check_integer("frame_len", frame_len, 2, "frame")
        if frame_len % 2 == 1:
            raise ValueError(f"frame_len must be even, but got {frame_len}")
        mdct_framing(frame_len, padding)
        self.frame_len, self.padding = frame_len, padding
        steps = torch.arange(frame_len, dtype=torch.float64, device="cpu")
        self._register_table("window", ((steps + 0.5) * (math.pi / frame_len)).sin())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in ("pre_twiddle", "post_twiddle"):  # Vocos saves these, though they follow from frame_len
            state_dict.pop(prefix + name, None)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class MDCT(_Lapped):
    """The orthonormal modified discrete cosine transform under a sine window, as in Vocos (c859e3b).

    The hop and the number of bins are half of ``frame_len``. Vocos's checkpoints load strictly, here and in
    :class:`InverseMDCT`. Its own modules put the frames before the bins.

    Args:
        frame_len: Samples in a frame, an even number; for ``"same"``, a multiple of 4.
        padding: ``"same"`` gives a frame for each whole hop; the inverse then leaves aliases in half a hop at each end.
            ``"center"`` gives one frame more, and all whole hops come back exactly.

    Example:
        >>> MDCT(512)(torch.randn(2, 2560)).shape
        torch.Size([2, 256, 10])
    """

    @torch.jit.export
    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The frames of clips that have these numbers of samples."""
        return count_each_frames(as_lengths(lengths), mdct_framing(self.frame_len, self.padding))

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., time)`` into ``(..., bin, frame)``, for a padded batch up to each item's ``lengths``."""
        return mdct(waveform, self.window, self.padding, lengths)

    def streaming_rule(self) -> Rule:
        """A frame waits for its last sample."""
        return Overlapping(of_frames(mdct_framing(len(self.window), self.padding)))


class InverseMDCT(_Lapped):
    """Undo the :class:`MDCT` that has the same arguments.

    Example:
        >>> waveform = torch.randn(2, 2560)
        >>> torch.allclose(InverseMDCT(512, "center")(MDCT(512, "center")(waveform)), waveform, atol=1e-5)
        True
    """

    @torch.jit.export
    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The samples that these numbers of frames give."""
        return count_each_samples(as_lengths(lengths), mdct_framing(self.frame_len, self.padding))

    def forward(self, coefficients: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., bin, frame)`` into ``(..., time)``. ``lengths`` are the frames of each padded item."""
        return inverse_mdct(coefficients, self.window, self.padding, lengths)

    def streaming_rule(self) -> Rule:
        """A sample waits for the last frame that covers it."""
        return Overlapping(of_overlap_add(mdct_framing(len(self.window), self.padding)))
