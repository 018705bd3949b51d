"""Random masks over a band of frequencies or a stretch of time."""

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import check_count, check_tensor
from sonograd._core.precision import widen
from sonograd.functional._lengths import item_lengths
from sonograd.functional._masking import check_settings, mask
from sonograd.transforms._features import KeepsLength


def _refuse_lengths(mask_value: object) -> None:
    """Other modules take their lengths in this place, which here would silently fill the mask."""
    is_row = isinstance(mask_value, Tensor) and mask_value.dim() == 1 and not mask_value.is_floating_point()
    if is_row or isinstance(mask_value, (list, tuple)):
        raise TypeError(f"mask_value must be a value to fill with, but got {mask_value}; pass lengths as lengths=")


class _Masking(KeepsLength):
    """A module that masks ``axis`` of ``(channel, freq, time)``, in training and in evaluation alike."""

    __constants__ = ("mask_param", "axis", "iid_masks", "p")

    def __init__(self, name: str, mask_param: int, axis: int, iid_masks: bool, p: float) -> None:
        super().__init__()
        check_settings(name, mask_param, p)
        self.mask_param = mask_param
        self.axis = axis
        self.iid_masks = iid_masks
        self.p = float(p)

    def forward(self, specgram: Tensor, mask_value: float | Tensor = 0.0, lengths: Tensor | None = None) -> Tensor:
        """Set a random part of ``(..., freq, time)`` to ``mask_value``, within each item's ``lengths`` if given."""
        check_tensor("specgram", specgram)
        if not torch.jit.is_scripting():
            _refuse_lengths(mask_value)
        lengths, axis = item_lengths("specgram", specgram, lengths, 2), specgram.dim() - 3 + self.axis
        return padded.keep(mask(specgram, self.mask_param, mask_value, axis, self.p, self.iid_masks, lengths), lengths)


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


class SpecAugment(KeepsLength):
    """Mask several stretches of time and then several bands, also in ``eval`` mode, after Park et al. (2019).

    Masked values become the mean of the whole batch, as in torchaudio, and pass their gradient to that mean.

    Args:
        n_time_masks: The number of stretches.
        time_mask_param: Each has fewer frames than this.
        n_freq_masks: The number of bands.
        freq_mask_param: Each has fewer bins than this.
        iid_masks: Draw the masks for each index of the leading axes, if there are any.
        p: Each mask is also smaller than this fraction of its axis.
        zero_masking: Masked values become zero instead.
        per_item: Take the mean of each index of the first axis alone. An input of two axes is one item.

    Example:
        >>> SpecAugment(2, 40, 2, 27, per_item=True)(torch.randn(4, 80, 300)).shape
        torch.Size([4, 80, 300])
    """

    __constants__ = (
        "n_time_masks",
        "time_mask_param",
        "n_freq_masks",
        "freq_mask_param",
        "iid_masks",
        "p",
        "zero_masking",
    )

    def __init__(
        self,
        n_time_masks: int,
        time_mask_param: int,
        n_freq_masks: int,
        freq_mask_param: int,
        iid_masks: bool = True,
        p: float = 1.0,
        zero_masking: bool = False,
        *,
        per_item: bool = False,
    ) -> None:
        super().__init__()
        check_settings("time_mask_param", time_mask_param, p)
        check_settings("freq_mask_param", freq_mask_param, p)
        self.n_time_masks = check_count("n_time_masks", n_time_masks, "repeats")
        self.time_mask_param = time_mask_param
        self.n_freq_masks = check_count("n_freq_masks", n_freq_masks, "repeats")
        self.freq_mask_param = freq_mask_param
        self.iid_masks = iid_masks
        self.p = float(p)
        self.zero_masking = zero_masking
        self.per_item = per_item

    def forward(self, specgram: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Mask ``(..., freq, time)``, within each item's ``lengths`` if given. Those imply ``per_item``."""
        check_tensor("specgram", specgram, 2, "(..., freq, time)")
        lengths = item_lengths("specgram", specgram, lengths, 2)
        last, is_batch, values = specgram.dim() - 1, specgram.dim() > 2, specgram
        if self.zero_masking:
            fill = specgram.new_zeros([])
        else:
            values = widen(specgram)
            first_pooled = 1 if lengths is not None or (self.per_item and is_batch) else 0
            fill = padded.mean(values, lengths).mean(list(range(first_pooled, last)), keepdim=True)
        for _ in range(self.n_time_masks):
            values = mask(values, self.time_mask_param, fill, last, self.p, self.iid_masks and is_batch, lengths)
        for _ in range(self.n_freq_masks):
            values = mask(values, self.freq_mask_param, fill, last - 1, self.p, self.iid_masks and is_batch)
        return padded.keep(values, lengths).to(specgram.dtype)
