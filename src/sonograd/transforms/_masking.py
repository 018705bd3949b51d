"""Random masks over a band of frequencies or a stretch of time."""

from torch import Tensor, nn

from sonograd._core.checks import check_tensor
from sonograd.functional._masking import check_settings, mask


class _Masking(nn.Module):
    """A module that masks ``axis`` of ``(channel, freq, time)``, in training and in evaluation alike."""

    __constants__ = ("mask_param", "axis", "iid_masks", "p")

    def __init__(self, name: str, mask_param: int, axis: int, iid_masks: bool, p: float) -> None:
        super().__init__()
        check_settings(name, mask_param, p)
        self.mask_param = mask_param
        self.axis = axis
        self.iid_masks = iid_masks
        self.p = float(p)

    def forward(self, specgram: Tensor, mask_value: float | Tensor = 0.0) -> Tensor:
        """Set a random part of ``(..., freq, time)`` to ``mask_value``."""
        check_tensor("specgram", specgram)
        return mask(specgram, self.mask_param, mask_value, specgram.dim() - 3 + self.axis, self.p, self.iid_masks)


class FrequencyMasking(_Masking):
    """Mask a random band of frequencies, also in ``eval`` mode; see :func:`sonograd.functional.mask_along_axis`.

    Args:
        freq_mask_param: The band has fewer bins than this.
        iid_masks: Draw a band for each index of the leading axes, of which there must then be at least one.

    Example:
        >>> FrequencyMasking(27, iid_masks=True)(torch.randn(4, 80, 100)).shape
        torch.Size([4, 80, 100])
    """

    def __init__(self, freq_mask_param: int, iid_masks: bool = False) -> None:
        super().__init__("freq_mask_param", freq_mask_param, 1, iid_masks, 1.0)


class TimeMasking(_Masking):
    """Mask a random stretch of time, also in ``eval`` mode; see :func:`sonograd.functional.mask_along_axis`.

    Args:
        time_mask_param: The stretch has fewer frames than this.
        iid_masks: Draw a stretch for each index of the leading axes, of which there must then be at least one.
        p: The stretch is also shorter than this fraction of the clip.

    Example:
        >>> masked = TimeMasking(100, p=0.2)(torch.ones(80, 100))
        >>> bool(masked.mean() > 0.8)
        True
    """

    def __init__(self, time_mask_param: int, iid_masks: bool = False, p: float = 1.0) -> None:
        super().__init__("time_mask_param", time_mask_param, 2, iid_masks, p)
