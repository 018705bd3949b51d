"""Losses on complex spectrograms, which see the phase as well as the magnitude."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn

from sonograd._core.checks import check_bins, check_complex, check_framing, check_length, check_positive
from sonograd._core.framing import Framing, centred
from sonograd._core.precision import widen
from sonograd._core.tables import loss_table
from sonograd._design.windows import WindowChoice, design_chosen_window
from sonograd.functional._complex_loss import complex_distance, inconsistency
from sonograd.functional._pairs import waveforms
from sonograd.losses._arguments import check_distance, check_reduction, for_each, one_each, reduced, spectrogram_rows
from sonograd.losses._scale import Scale


class _ComplexLoss(nn.Module):
    def __init__(self, exponent: float, distance: str, reduction: str) -> None:
        super().__init__()
        check_positive("exponent", exponent, "exponent")
        check_distance("distance", distance)
        check_reduction(reduction)
        self.exponent, self.distance, self.reduction = exponent, distance, reduction

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"exponent={self.exponent}, distance={self.distance!r}"


class ComplexSTFTLoss(_ComplexLoss):
    """The distance between the complex STFTs of an estimate and a target, averaged over several resolutions.

    With the centred transforms ``X`` and ``Y``, and ``C(Z) = abs(Z) ** exponent * Z / abs(Z)``, a resolution gives the
    mean of ``abs(C(X) - C(Y))``, or of its square. Use it where the estimate should line up with the target sample by
    sample, as in separation and enhancement. For a vocoder, whose phase is free, use :class:`MultiResolutionSTFTLoss`.

    Without compression it runs on the fused kernel of the other spectral losses, and saves no spectrogram. A bin in
    which the two are equal gets no gradient; with compression, nor does a bin that is zero. No item depends on another.

    Args:
        fft_sizes: Samples in a frame, for each resolution.
        hop_sizes: Samples from one frame to the next, for all resolutions or for each; by default a quarter of the
            window.
        win_lengths: Samples in the window, likewise; by default the whole frame.
        window: A function that makes a window from its length, or the name of one of PyTorch's.
        exponent: The compression of :func:`sonograd.functional.power_law`. 1 is none, and 0.3 is usual for speech.
        distance: ``"L1"`` for the modulus of the difference, ``"L2"`` for its square.
        normalized: ``True`` or ``"window"`` divides the transform by the window's Euclidean norm, and
            ``"frame_length"`` by the square root of the frame's size.
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> target = torch.randn(4, 8000)
        >>> loss = ComplexSTFTLoss(exponent=0.3)
        >>> bool(loss(-target, target) > loss(0.5 * target, target))  # a loss on magnitudes cannot see the sign
        True
    """

    def __init__(
        self,
        fft_sizes: Sequence[int] = (2048, 1024, 512),
        hop_sizes: int | Sequence[int] | None = None,
        win_lengths: int | Sequence[int] | None = None,
        window: WindowChoice = "hann_window",
        *,
        exponent: float = 1.0,
        distance: str = "L1",
        normalized: bool | str = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(exponent, distance, reduction)
        sizes = one_each("fft_sizes", fft_sizes)
        hops, widths = for_each("hop_sizes", hop_sizes, len(sizes)), for_each("win_lengths", win_lengths, len(sizes))
        self.scales = nn.ModuleList()
        for size, hop, width in zip(sizes, hops, widths, strict=True):
            size, hop, width = _check_sizes(size, hop, width, False, "fft_sizes", "hop_sizes")
            self.scales.append(Scale(size, hop, design_chosen_window(window, width), normalized))

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target, ``(..., time)``, for a padded batch up to each item's ``lengths``."""
        signals, scales = waveforms("input", input, "target", target, lengths), cast(list[Scale], self.scales)
        views = [
            (loss_table(signals.trained(), "window", each.window), centred(each.n_fft, each.hop_length))
            for each in scales
        ]
        return reduced(
            complex_distance(signals, views, self.exponent, self.distance == "L2"), signals.leading, self.reduction
        )


class ConsistencyLoss(_ComplexLoss):
    """How far a complex spectrogram is from being the STFT of any waveform, after Le Roux et al. (2008).

    Overlapping frames constrain each other, so the inverse STFT discards a part of what a network predicts. This is the
    size of that part: the distance of :class:`ComplexSTFTLoss` between ``S`` and ``STFT(iSTFT(S))``, with gradients
    through both. MP-SENet uses it with ``ConsistencyLoss(400, 100, exponent=0.3)``.

    The inverse keeps all samples under the frames, so the loss is zero for the STFT of any clip, however that was
    padded or scaled. MP-SENet cuts off the padding and reflects the clip again, which changes the two frames at each
    end.

    Args:
        fft_size: Samples in a frame.
        hop_size: Samples from one frame to the next; by default a quarter of the window.
        win_length: Samples in the window; by default the whole frame.
        window: A function that makes the window from its length, or the name of one of PyTorch's.
        exponent: The compression under which the two are compared. The spectrogram itself is not compressed, so undo a
            network's compression first, with :func:`sonograd.functional.power_law`.
        distance: ``"L1"`` for the modulus of the difference, ``"L2"`` for its square.
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> spectrum = sonograd.transforms.Spectrogram(400, hop_length=100, power=None)(torch.randn(2, 8000))
        >>> loss = ConsistencyLoss(400, 100)
        >>> bool(loss(spectrum) < 1e-9), bool(loss(spectrum.abs() + 0j) > 10)  # with its phase, and without
        (True, True)
    """

    def __init__(
        self,
        fft_size: int = 1024,
        hop_size: int | None = None,
        win_length: int | None = None,
        window: WindowChoice = "hann_window",
        *,
        exponent: float = 1.0,
        distance: str = "L2",
        reduction: str = "mean",
    ) -> None:
        super().__init__(exponent, distance, reduction)
        size, hop, width = _check_sizes(fft_size, hop_size, win_length, True, "fft_size", "hop_size")
        self.scale = Scale(size, hop, design_chosen_window(window, width), False)

    def forward(self, spectrum: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Judge complex ``(..., freq, time)``, for a padded batch up to each item's ``lengths`` in frames."""
        size, hop = self.scale.n_fft, self.scale.hop_length
        check_bins("spectrum", spectrum, size // 2 + 1, f"for fft_size={size}")
        check_complex("spectrum", spectrum)
        check_length("spectrum", spectrum.shape[-1], 1, "frames")
        rows, n_frames = spectrogram_rows("spectrum", widen(spectrum), lengths)
        window = loss_table(spectrum, "window", self.scale.window)
        losses = inconsistency(rows, n_frames, window, Framing(size, hop), self.exponent, self.distance == "L2")
        return reduced(losses, tuple(spectrum.shape[:-2]), self.reduction)


def _check_sizes(size: int, hop: int | None, width: int | None, invertible: bool, *names: str) -> tuple[int, int, int]:
    """``check_framing``, where the default hop is a quarter of the window."""
    size, _, width = check_framing(size, 1, width, False, *names)
    return check_framing(size, max(width // 4, 1) if hop is None else hop, width, invertible, *names)
