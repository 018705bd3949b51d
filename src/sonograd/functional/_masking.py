"""Random masks over a band of frequencies or a stretch of time."""

import numpy as np
import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import check_finite, check_number, check_operand_device, check_range, check_tensor
from sonograd._core.graphs import for_any_length
from sonograd._core.precision import widest, working_dtype


def check_settings(name: str, mask_param: int, p: float) -> None:
    """Check the two limits of a mask's size."""
    check_number(name, mask_param)
    check_range("p", p, 0, 1)
    if p == 1:  # or else that caps the width
        check_finite(name, mask_param)


def _draw(specgram: Tensor, independent: bool) -> Tensor:
    """Uniform numbers, from where torchaudio draws them, so that a seed gives its masks."""
    if not independent:
        return torch.rand([])
    return torch.rand(specgram.shape[:-2], dtype=working_dtype(specgram.dtype), device=specgram.device)[..., None, None]


@for_any_length
def mask(
    specgram: Tensor,
    mask_param: int,
    value: float | Tensor,
    axis: int,
    p: float,
    independent: bool,
    lengths: Tensor | None = None,
) -> Tensor:
    """Mask a run along ``axis``: the same one everywhere, or an ``independent`` one for each spectrogram.

    With checked ``lengths``, the same draws are scaled to each item's own frames.
    """
    check_settings("mask_param", mask_param, p)
    if independent:
        check_tensor("specgrams", specgram, 3, "(..., channel, freq, time)")
    else:
        check_tensor("specgram", specgram, 2, "(..., freq, time)")
    last = specgram.dim() - 1
    if axis != last - 1 and axis != last:
        raise ValueError(f"axis must be {last - 1} for frequency or {last} for time, but got {axis}")
    if not torch.jit.is_scripting():
        mask_param = mask_param.item() if isinstance(mask_param, np.ndarray) else mask_param
    size = specgram.shape[axis]
    limit = mask_param if p == 1 else min(mask_param, int(size * p))
    if limit < 1:
        return specgram

    fraction = _draw(specgram, independent)
    if lengths is None or axis != last:
        width = fraction * limit
        room = size - width
    else:
        sizes = padded.spread(lengths, last + 1)
        width = fraction * (torch.full_like(sizes, limit) if p == 1 else (widest(sizes) * p).long().clamp_max(limit))
        room = sizes - width
    first = (_draw(specgram, independent) * room).long()
    places = torch.arange(size, device=specgram.device)
    places = places if axis == last else places[:, None]
    hidden = (places >= first) & (places < first + width.long())
    if not isinstance(value, Tensor):
        return specgram.masked_fill(hidden, value)
    check_operand_device("specgram", specgram, "mask_value", value)
    return torch.where(hidden, value.to(specgram.dtype), specgram)


def mask_along_axis(specgram: Tensor, mask_param: int, mask_value: float, axis: int, p: float = 1.0) -> Tensor:
    """Mask one random band of frequencies or stretch of time, the same in every item.

    Its size is drawn evenly from below ``mask_param``, and then its place. Masked values, NaN included, are gone, and
    get no gradient.

    Args:
        specgram: Values of any dtype, ``(..., freq, time)``.
        mask_param: The mask is smaller than this.
        mask_value: What masked values become.
        axis: One of the last two axes, counted from the first.
        p: The mask is also smaller than this fraction of the axis.

    Returns:
        The masked values, in their own dtype; or ``specgram`` itself, with nothing drawn, if the limit is below 1.

    Example:
        >>> masked = mask_along_axis(torch.ones(2, 80, 100), 20, 0.0, axis=2)
        >>> bool((masked[0] == masked[1]).all())
        True
    """
    return mask(specgram, mask_param, mask_value, axis, p, independent=False)


def mask_along_axis_iid(
    specgrams: Tensor, mask_param: int, mask_value: float | Tensor, axis: int, p: float = 1.0
) -> Tensor:
    """Like :func:`mask_along_axis`, but with a mask of its own for each index of the leading axes.

    Args:
        specgrams: Values of any dtype, ``(..., channel, freq, time)``.
        mask_param: Each mask is smaller than this.
        mask_value: What masked values become. A tensor broadcasts, and gets their gradient.
        axis: One of the last two axes, counted from the first.
        p: Each mask is also smaller than this fraction of the axis.

    Returns:
        The masked values, in their own dtype.

    Example:
        >>> mask_along_axis_iid(torch.ones(4, 80, 100), 20, 0.0, axis=1).shape
        torch.Size([4, 80, 100])
    """
    return mask(specgrams, mask_param, mask_value, axis, p, independent=True)
