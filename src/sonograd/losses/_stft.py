"""The STFT loss at one resolution: on bins, on mel bands and on pitch classes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sonograd._core.buffers import TableModule
from sonograd._core.checks import (
    check_choice,
    check_framing,
    check_frequency,
    check_length,
    check_non_negative,
    check_trainable,
    check_waveform,
    check_window,
)
from sonograd._core.framing import centred
from sonograd._core.graphs import replaced
from sonograd._core.modes import is_plain
from sonograd._core.precision import widen
from sonograd._core.tables import have_same_values, loss_tables
from sonograd._design.banks import check_bank, design_chroma_bank, design_frame_bank
from sonograd._design.windows import WindowChoice, design_chosen_window
from sonograd.functional._pairs import Signals, waveforms
from sonograd.functional._spectral_loss import (
    TERMS,
    Objective,
    Resolution,
    Terms,
    find_levels,
    find_phases,
    mean_loss,
    resolve,
)
from sonograd.losses._arguments import check_distance, check_reduction
from sonograd.losses._magnitudes import SpectralConvergenceLoss, STFTMagnitudeLoss
from sonograd.losses._weighting import FIRFilter


class STFTLoss(TableModule):
    """A weighted sum of distances between the STFTs of an estimate and a target.

    With the magnitudes ``X`` and ``Y``, each ``sqrt(max(power, eps))`` of a centred STFT, the terms are:

    - spectral convergence, ``norm(X - Y) / norm(Y)``;
    - the distance of ``ln X`` from ``ln Y``;
    - the distance of ``X`` from ``Y``;
    - the mean squared difference of the phases.

    A bin below ``eps`` passes no gradient to the magnitude terms, so a silent estimate gets none; nor does one that
    equals its target. Spectral convergence is very large against a silent target, unless ``sc_floor`` is set. The loss
    follows its inputs to any device, though ``.to()`` saves comparing its tables with their copies on each call.

    Args:
        fft_size: Samples in a frame.
        hop_size: Samples from one frame to the next.
        win_length: Samples in the window, at most ``fft_size``.
        window: A function that makes the window from its length, or the name of one of PyTorch's, such as
            ``"hamming_window"``. A function that takes a ``dtype`` is asked for float64.
        w_sc: The weight of spectral convergence.
        w_log_mag: The weight of the log magnitudes.
        w_lin_mag: The weight of the linear magnitudes.
        w_phs: The weight of the phases.
        sample_rate: Samples per second; needed for a ``scale`` and for ``perceptual_weighting``.
        scale: ``"mel"`` gathers the magnitudes into Slaney's mel bands, and ``"chroma"`` into librosa's pitch classes.
            A band that holds no bin adds zero.
        n_bins: The number of those bands.
        perceptual_weighting: Apply A-weighting to both signals first, by a filter of 101 taps.
        scale_invariance: Scale each channel's ``Y`` to fit its ``X`` best.
        eps: The floor of a bin's power. It counts as at least 1e-30.
        output: ``"loss"`` returns the loss. ``"full"`` returns it followed by the four unweighted terms, with ``0.0``
            for any that has no weight.
        reduction: ``"mean"`` or ``"sum"`` of the two magnitude distances over their bins, or ``"none"`` for a map
            ``(row, bin, frame)`` with the leading axes flattened. The other terms are added to that.
        mag_distance: ``"L1"`` for absolute differences, ``"L2"`` for squared ones.
        device: Where to put the module.
        per_item: Compute the loss of each index of the first axis alone, and reduce over those. Otherwise spectral
            convergence pools the batch, and loud items outweigh quiet ones.
        wrap_phase: Take differences of phase modulo 2π.
        sc_floor: The least root mean square of ``Y`` under spectral convergence. White noise of deviation ``s`` has
            about ``s * sqrt(3 * win_length / 8)`` under a Hann window, so 0.02 is some 60 dB below full scale.
        log_eps: What is added to a magnitude under the logarithm.

    Example:
        >>> estimate, target = torch.randn(4, 1, 8000, requires_grad=True), torch.randn(4, 1, 8000)
        >>> STFTLoss(fft_size=512, hop_size=128, win_length=512)(estimate, target).backward()
        >>> estimate.grad.shape
        torch.Size([4, 1, 8000])
    """

    window: Tensor
    fb: Tensor

    def __init__(
        self,
        fft_size: int = 1024,
        hop_size: int = 256,
        win_length: int = 1024,
        window: WindowChoice = "hann_window",
        w_sc: float = 1.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 0.0,
        w_phs: float = 0.0,
        sample_rate: float | None = None,
        scale: str | None = None,
        n_bins: int | None = None,
        perceptual_weighting: bool = False,
        scale_invariance: bool = False,
        eps: float = 1e-8,
        output: str = "loss",
        reduction: str = "mean",
        mag_distance: str = "L1",
        device: Any = None,
        *,
        per_item: bool = False,
        wrap_phase: bool = False,
        sc_floor: float = 0.0,
        log_eps: float = 0.0,
    ) -> None:
        super().__init__()
        fft_size, hop_size, win_length = check_framing(fft_size, hop_size, win_length, False, "fft_size", "hop_size")
        for name, weight in {"w_sc": w_sc, "w_log_mag": w_log_mag, "w_lin_mag": w_lin_mag, "w_phs": w_phs}.items():
            check_trainable(name, weight)
        for name, floor in {"eps": eps, "sc_floor": sc_floor, "log_eps": log_eps}.items():
            check_non_negative(name, floor, "factor")
        check_choice("output", output, ["loss", "full"])
        check_reduction(reduction)
        check_distance("mag_distance", mag_distance)
        if sample_rate is not None:
            check_frequency("sample_rate", sample_rate)

        self.fft_size, self.hop_size, self.win_length = fft_size, hop_size, win_length
        self.w_sc, self.w_log_mag, self.w_lin_mag, self.w_phs = w_sc, w_log_mag, w_lin_mag, w_phs
        self.sample_rate, self.scale, self.n_bins = sample_rate, scale, n_bins
        self.perceptual_weighting, self.scale_invariance = perceptual_weighting, scale_invariance
        self.eps, self.output, self.reduction, self.mag_distance = eps, output, reduction, mag_distance
        self.device, self.per_item, self.wrap_phase = device, per_item, wrap_phase
        self.sc_floor, self.log_eps = sc_floor, log_eps

        # As in auraloss's checkpoints, there is no window, and the bank is (1, band, freq).
        self._register_table("window", design_chosen_window(window, win_length), persistent=False)
        if scale is not None:
            self._register_table("fb", _design_bands(scale, fft_size, sample_rate, n_bins).T[None].contiguous())
        if perceptual_weighting:
            if sample_rate is None:
                raise ValueError("perceptual_weighting=True needs a sample_rate, but got None")
            self.prefilter = FIRFilter(sample_rate)
        if device is not None:
            (self.to_empty if self.window.is_meta else self.to)(device=device)

    def extra_repr(self) -> str:
        """The sizes, for ``print(module)``."""
        return f"fft_size={self.fft_size}, hop_size={self.hop_size}, win_length={self.win_length}"

    @property
    def spectralconv(self) -> SpectralConvergenceLoss:
        """The first term, for use on magnitudes of your own. Changing it does not change this loss."""
        return SpectralConvergenceLoss(per_item=self.per_item, sc_floor=self.sc_floor)

    @property
    def logstft(self) -> STFTMagnitudeLoss:
        """The second term, for use on magnitudes of your own. Changing it does not change this loss."""
        return STFTMagnitudeLoss(True, self.mag_distance, self.reduction)

    @property
    def linstft(self) -> STFTMagnitudeLoss:
        """The third term, for use on magnitudes of your own. Changing it does not change this loss."""
        return STFTMagnitudeLoss(False, self.mag_distance, self.reduction)

    def stft(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The floored magnitude and the phase ``(..., freq, frame)`` of ``(..., time)``."""
        check_waveform("x", x)
        check_length("x", x.shape[-1], 1)
        signal, resolution = widen(x), replaced(resolutions_of([self], x)[0], bank=None)
        return find_levels(signal, resolution), find_phases(signal, resolution)

    def _tables(self) -> dict[str, Tensor | None]:
        check_window(self.window, self.win_length)
        return {"window": self.window, "fb": None if self.scale is None else self.fb}

    def _resolution(self, window: Tensor, fb: Tensor | None) -> Resolution:
        squared, bank = self.mag_distance == "L2", None if fb is None else fb[0].T
        distances = {"log_offset": self.log_eps, "log_squared": squared, "lin_squared": squared}
        return resolve(
            window, bank, centred(self.fft_size, self.hop_size), 1.0, self.eps, self.scale_invariance, **distances
        )

    def _weighted(self, signals: Signals) -> Signals:
        estimate, target = self.prefilter(signals.estimate, signals.target, signals.lengths)
        return replaced(signals, estimate=estimate, target=target)

    def _objective(self) -> Objective:
        # A fused loss never calls its parts, and must not pretend to have used the ones that it was given.
        swapped: list[str] = [name for name in ("spectralconv", "logstft", "linstft") if name in self._modules]
        if type(self).stft is not STFTLoss.stft or "stft" in self.__dict__:
            swapped.append("stft")
        if swapped:
            raise NotImplementedError(f"STFTLoss.forward does not call {swapped[0]}; to change it, override forward")
        weights = self.w_sc, self.w_log_mag, self.w_lin_mag, self.w_phs
        return Objective(weights, self.reduction, self.per_item, self.wrap_phase, self.sc_floor)

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Any:
        """Compare an estimate with a target, ``(..., time)``. A padded batch's ``lengths`` imply ``per_item``."""
        total, terms = evaluate([self], waveforms("input", input, "target", target, lengths), as_map=True)
        if self.output == "loss":
            return total
        return (total, *(terms[name][0] if name in terms else 0.0 for name in TERMS))


class MelSTFTLoss(STFTLoss):
    """:class:`STFTLoss` with ``scale="mel"`` and ``n_mels`` bands. It takes all other arguments of that class.

    Example:
        >>> target = torch.randn(4, 8000)
        >>> MelSTFTLoss(16000, n_mels=80)(2 * target, target)  # 1 + ln 2
        tensor(1.6931)
    """

    def __init__(
        self,
        sample_rate: float,
        fft_size: int = 1024,
        hop_size: int = 256,
        win_length: int = 1024,
        window: WindowChoice = "hann_window",
        w_sc: float = 1.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 0.0,
        w_phs: float = 0.0,
        n_mels: int = 128,
        **kwargs: Any,
    ) -> None:
        weights = w_sc, w_log_mag, w_lin_mag, w_phs
        super().__init__(fft_size, hop_size, win_length, window, *weights, sample_rate, "mel", n_mels, **kwargs)


class ChromaSTFTLoss(STFTLoss):
    """:class:`STFTLoss` with ``scale="chroma"`` and ``n_chroma`` classes. It takes all other arguments of that class.

    Example:
        >>> target = torch.randn(4, 8000)
        >>> ChromaSTFTLoss(16000)(2 * target, target)  # 1 + ln 2
        tensor(1.6931)
    """

    def __init__(
        self,
        sample_rate: float,
        fft_size: int = 1024,
        hop_size: int = 256,
        win_length: int = 1024,
        window: WindowChoice = "hann_window",
        w_sc: float = 1.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 0.0,
        w_phs: float = 0.0,
        n_chroma: int = 12,
        **kwargs: Any,
    ) -> None:
        weights = w_sc, w_log_mag, w_lin_mag, w_phs
        super().__init__(fft_size, hop_size, win_length, window, *weights, sample_rate, "chroma", n_chroma, **kwargs)


def _design_bands(scale: str, fft_size: int, sample_rate: float | None, n_bins: int | None) -> Tensor:
    check_choice("scale", scale, ["mel", "chroma"])
    if sample_rate is None or n_bins is None:
        raise ValueError(f"scale='{scale}' needs a sample_rate and n_bins, but got {sample_rate} and {n_bins}")
    _, n_bins = check_bank(fft_size // 2 + 1, "n_bins", n_bins)
    if scale == "chroma":
        return design_chroma_bank(fft_size, sample_rate, n_bins)
    return design_frame_bank(fft_size, sample_rate, 0.0, None, n_bins, "slaney", "slaney")


def resolutions_of(losses: Sequence[Any], x: Tensor) -> list[Resolution]:
    """What each of ``losses`` measures, with its tables ready for ``x``."""
    tables = loss_tables(x, [loss._tables() for loss in losses])
    return [loss._resolution(*own) for loss, own in zip(losses, tables, strict=True)]


def can_evaluate_together(losses: Sequence[Any]) -> bool:
    """Whether :func:`evaluate`, which takes far fewer operations, does all that calling each of ``losses`` would."""
    if not all(is_plain(loss, STFTLoss) for loss in losses):
        return False
    first, objective = losses[0], losses[0]._objective()
    return all(
        loss._objective().matches(objective)
        and (loss.perceptual_weighting, loss.output) == (first.perceptual_weighting, first.output)
        for loss in losses[1:]
    )


def evaluate(losses: Sequence[STFTLoss], signals: Signals, as_map: bool) -> tuple[Tensor, Terms]:
    """The mean of losses that share an objective and, if their output is ``"full"``, their terms."""
    first = losses[0]
    if first.perceptual_weighting:
        # Each loss holds a filter of its own, as in auraloss's checkpoints. Unless one was changed, one run serves all.
        filters = [loss.prefilter for loss in losses]
        is_shared = all(is_plain(each, FIRFilter) for each in filters) and have_same_values(
            [f.fir.weight for f in filters]
        )
        if len(losses) > 1 and not is_shared:
            totals, terms = zip(*[evaluate([loss], signals, as_map) for loss in losses], strict=True)
            return torch.stack(totals).mean(0), {name: torch.cat([each[name] for each in terms]) for name in terms[0]}
        signals = first._weighted(signals)
    resolutions = resolutions_of(losses, signals.trained())
    return mean_loss(signals, resolutions, first._objective(), as_map, first.output != "loss")
