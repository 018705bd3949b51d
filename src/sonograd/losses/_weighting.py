"""The filter behind ``perceptual_weighting``."""

from torch import Tensor, nn

from sonograd._core.buffers import TableModule
from sonograd._core.tables import loss_table
from sonograd._design.fir import design_a_weighting
from sonograd.functional._fir import correlate


class _Taps(TableModule):
    weight: Tensor

    def __init__(self, taps: Tensor) -> None:
        super().__init__()
        self._register_table("weight", taps[None, None])


class FIRFilter(nn.Module):
    """A-weighting without delay. As in auraloss's checkpoints, its taps are ``fir.weight``, ``(1, 1, tap)``."""

    def __init__(self, sample_rate: float) -> None:
        super().__init__()
        self.fir = _Taps(design_a_weighting(sample_rate, 101))

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Filter both signals, for which anything past ``lengths`` counts as zero."""
        taps = loss_table(target if target.requires_grad else input, "weight", self.fir.weight).reshape(1, -1)
        x, y = (correlate(each, taps, lengths, "constant").squeeze(-2) for each in (input, target))
        return x, y
