"""The filter behind ``perceptual_weighting``."""

from torch import Tensor, nn

from sonograd._core import padded
from sonograd._core.buffers import TableModule
from sonograd._core.tables import loss_table
from sonograd._design.fir import design_a_weighting
from sonograd.functional import convolve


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
        taps = loss_table(input, "weight", self.fir.weight).flip(-1).view([1] * (input.dim() - 1) + [-1])
        x, y = (convolve(padded.keep(each, lengths), taps, "same") for each in (input, target))
        return x, y
