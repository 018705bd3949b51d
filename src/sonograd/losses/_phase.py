"""A loss on phases that a network predicts directly."""

from torch import Tensor, nn

from sonograd._core.checks import check_tensor
from sonograd.functional._complex_loss import phase_distances
from sonograd.functional._pairs import widened
from sonograd.losses._arguments import check_reduction, reduced, spectrogram_rows


class AntiWrappingLoss(nn.Module):
    """The three phase losses of Ai and Ling (2023), as MP-SENet has them. They take errors modulo 2π.

    With ``e`` the difference of the phases and ``w(e) = abs(e - 2π round(e / 2π))``, the terms are the means of

    - ``w(e)``, for the instantaneous phase;
    - ``w`` of the difference of ``e`` along frequency, for the group delay;
    - ``w`` of the difference of ``e`` along time, for the instantaneous frequency. That is zero for a single frame.

    MP-SENet adds them up. Every bin counts alike, however quiet it is. Where an error is zero, so is its gradient.
    :func:`sonograd.functional.phase` gives the phases of a spectrogram.

    Args:
        reduction: ``"mean"`` or ``"sum"`` over all channels of all items, or ``"none"`` for the leading shape.

    Example:
        >>> target = torch.rand(2, 201, 50)
        >>> [round(float(term), 4) for term in AntiWrappingLoss()(target + 0.5 + 2 * torch.pi, target)]
        [0.5, 0.0, 0.0]
    """

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        check_reduction(reduction)
        self.reduction = reduction

    def forward(
        self, estimate_phase: Tensor, target_phase: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Compare radians ``(..., freq, time)``, for a padded batch up to each item's ``lengths`` in frames."""
        x, y = widened("estimate_phase", estimate_phase, "target_phase", target_phase)
        check_tensor("estimate_phase", x, 2, "(..., freq, time)")
        terms = phase_distances(*spectrogram_rows("estimate_phase", x - y, lengths))
        phase, group_delay, frequency = (reduced(term, tuple(x.shape[:-2]), self.reduction) for term in terms)
        return phase, group_delay, frequency
