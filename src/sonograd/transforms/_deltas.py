"""The slope of features over time."""

from torch import Tensor

from sonograd.functional._deltas import check_settings, compute_deltas
from sonograd.transforms._lengths import KeepsLength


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
        check_settings(win_length, mode)
        self.win_length = win_length
        self.mode = mode

    def forward(self, specgram: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., time)`` into slopes of the same shape, for a padded batch up to each item's ``lengths``."""
        return compute_deltas(specgram, self.win_length, self.mode, lengths)
