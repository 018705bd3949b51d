"""Mean and variance normalisation over a sliding window."""

from torch import Tensor

from sonograd.functional._normalization import check_settings, sliding_window_cmn
from sonograd.transforms._lengths import KeepsLength


class SlidingWindowCmn(KeepsLength):
    """Subtract from each frame the mean of a window of frames; see :func:`sonograd.functional.sliding_window_cmn`.

    Args:
        cmn_window: A window holds a frame and this many before it or, if centred, this many in all.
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
        check_settings(cmn_window, min_cmn_window)
        self.cmn_window = cmn_window
        self.min_cmn_window = min_cmn_window
        self.center = center
        self.norm_vars = norm_vars

    def forward(self, specgram: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Normalise ``(..., time, freq)``, for a padded batch up to each item's ``lengths``."""
        return sliding_window_cmn(specgram, self.cmn_window, self.min_cmn_window, self.center, self.norm_vars, lengths)
