"""The STFT loss at several resolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sonograd._design.windows import WindowChoice
from sonograd.functional._pairs import Signals, waveforms
from sonograd.functional._spectral_loss import TERMS, map_means
from sonograd.losses._arguments import for_each, one_each
from sonograd.losses._stft import STFTLoss, can_evaluate_together, evaluate, resolutions_of


class MultiResolutionSTFTLoss(nn.Module):
    """The mean of :class:`STFTLoss` over several resolutions, which it holds in ``stft_losses``.

    With ``reduction="none"``, several resolutions give each channel's own loss, in the input's leading shape. Spectral
    convergence is then that of the channel, or of its item under ``per_item``, and not that of the batch. With
    ``output="full"``, the loss is followed by four lists, which hold each term at every resolution.

    Args:
        fft_sizes: Samples in a frame, for each resolution.
        hop_sizes: Samples from one frame to the next, for each resolution.
        win_lengths: Samples in the window, for each resolution.
        window: A function that makes a window from its length, or the name of one of PyTorch's.
        w_sc: The weight of spectral convergence.
        w_log_mag: The weight of the log magnitudes.
        w_lin_mag: The weight of the linear magnitudes.
        w_phs: The weight of the phases.
        sample_rate: Samples per second; needed for a ``scale`` and for ``perceptual_weighting``.
        scale: ``"mel"`` or ``"chroma"`` gathers the magnitudes into such bands.
        n_bins: The number of those bands: one for all resolutions, or one for each.
        perceptual_weighting: Apply A-weighting to both signals first.
        scale_invariance: Scale each channel's target to fit its estimate best.
        **kwargs: Further arguments of :class:`STFTLoss`, such as ``eps``, ``reduction`` and ``per_item``.

    Example:
        >>> target = torch.randn(4, 8000)
        >>> MultiResolutionSTFTLoss()(2 * target, target)  # 1 + ln 2
        tensor(1.6931)
    """

    def __init__(
        self,
        fft_sizes: Sequence[int] = [1024, 2048, 512],
        hop_sizes: Sequence[int] = [120, 240, 50],
        win_lengths: Sequence[int] = [600, 1200, 240],
        window: WindowChoice = "hann_window",
        w_sc: float = 1.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 0.0,
        w_phs: float = 0.0,
        sample_rate: float | None = None,
        scale: str | None = None,
        n_bins: int | Sequence[int] | None = None,
        perceptual_weighting: bool = False,
        scale_invariance: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.fft_sizes = one_each("fft_sizes", fft_sizes)
        self.hop_sizes = one_each("hop_sizes", hop_sizes, len(self.fft_sizes))
        self.win_lengths = one_each("win_lengths", win_lengths, len(self.fft_sizes))
        count = len(self.fft_sizes)
        band_counts = for_each("n_bins", n_bins, count)
        self.stft_losses = nn.ModuleList(
            STFTLoss(
                fft_size=self.fft_sizes[i],
                hop_size=self.hop_sizes[i],
                win_length=self.win_lengths[i],
                window=window,
                w_sc=w_sc,
                w_log_mag=w_log_mag,
                w_lin_mag=w_lin_mag,
                w_phs=w_phs,
                sample_rate=sample_rate,
                scale=scale,
                n_bins=band_counts[i],
                perceptual_weighting=perceptual_weighting,
                scale_invariance=scale_invariance,
                **kwargs,
            )
            for i in range(count)
        )

    def forward(self, x: Tensor, y: Tensor, lengths: Tensor | None = None) -> Any:
        """Compare an estimate ``x`` with a target ``y``, ``(..., time)``. ``lengths`` imply ``per_item``."""
        return mean_of(list(self.stft_losses), ("x", x), ("y", y), lengths)


def mean_of(losses: list[Any], estimate: tuple[str, Tensor], target: tuple[str, Tensor], lengths: Tensor | None) -> Any:
    """The mean of several :class:`STFTLoss`, for two arguments that come with their names."""
    signals = waveforms(*estimate, *target, lengths)
    if len(losses) > 1 and can_evaluate_together(losses):
        total, terms = evaluate(losses, signals, as_map=False)
        if losses[0].output == "loss":
            return total
        lists = [[terms[name][i] if name in terms else 0.0 for i in range(len(losses))] for name in TERMS]
        return (total, *lists)

    # A loss that the user has put in need not know of lengths.
    results = [loss(estimate[1], target[1], *([] if lengths is None else [lengths])) for loss in losses]
    results = [result if isinstance(result, tuple) else (result,) for result in results]
    if len(losses) > 1:
        results = [
            [_by_row(value, loss, signals) for value in result] for loss, result in zip(losses, results, strict=True)
        ]
    each_total, *each_term = zip(*results, strict=False)
    total = torch.stack(each_total).mean(0)
    return (total, *map(list, each_term)) if each_term else total


def _by_row(value: Any, loss: Any, signals: Signals) -> Any:
    """A map ``(row, bin, frame)`` as the mean of each row, since maps of different resolutions cannot be added."""
    if not isinstance(value, Tensor) or value.dim() != 3:
        return value
    means = (
        value.mean((1, 2))
        if signals.lengths is None
        else map_means(value, resolutions_of([loss], value)[0], signals.lengths)
    )
    return means.reshape(signals.leading)
