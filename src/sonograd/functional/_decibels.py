"""To decibels and back."""

import torch
from torch import Tensor

from sonograd._core import padded, safe
from sonograd._core.checks import check_floating, check_non_negative, check_tensor, check_trainable
from sonograd._core.precision import widen
from sonograd.functional._lengths import item_lengths


def _real_values(x: Tensor) -> Tensor:
    """``x`` in its working precision. Integers are welcome here, since they are levels and not PCM."""
    check_tensor("x", x)
    x = widen(x)
    check_floating("x", x)
    return x


def amplitude_to_DB(
    x: Tensor,
    multiplier: float,
    amin: float,
    db_multiplier: float,
    top_db: float | None = None,
    per_item: bool = False,
    lengths: Tensor | None = None,
) -> Tensor:
    """Convert to decibels: ``multiplier * (log10(max(x, amin)) - db_multiplier)``.

    Below ``amin`` the gradient is zero. A value that ``top_db`` raises passes its gradient to the peak.

    Args:
        x: Powers or magnitudes, usually ``(..., freq, time)``.
        multiplier: 10 for powers, 20 for magnitudes.
        amin: The floor of ``x``. Zero stands for 1e-30, or 1e-300 in float64, which keeps the result finite.
        db_multiplier: The base-10 logarithm of the level that is to be 0 dB.
        top_db: If given, no value lies more than this many decibels below the peak. The peak is taken over the last
            three axes, as in torchaudio, so the items of a ``(batch, freq, time)`` input share one.
        per_item: Take the peak of each index of the first axis alone. An input of two axes or fewer is one item.
        lengths: The frames of each item of a padded batch. They imply ``per_item``, and the rest is zero.

    Returns:
        Decibels, in the shape of ``x`` and in float32 or wider.

    Example:
        >>> amplitude_to_DB(torch.tensor([100.0, 1.0, 0.0]), 10.0, 1e-10, 0.0, top_db=60.0)
        tensor([ 20.,   0., -40.])
    """
    check_non_negative("amin", amin, "factor")
    check_trainable("multiplier", multiplier)
    check_trainable("db_multiplier", db_multiplier)
    x = _real_values(x)
    lengths = item_lengths("x", x, lengths)
    floor = float(amin)
    if floor < safe.smallest_normal(x.dtype):
        floor = 1e-300 if x.dtype == torch.float64 else safe.floor()
    decibels = multiplier * padded.keep(x, lengths).clamp_min(floor).log10()
    if db_multiplier != 0:
        decibels = decibels - multiplier * db_multiplier
    if top_db is not None:
        check_non_negative("top_db", top_db)
        if x.numel() > 0:
            # Padding stands at the floor by now, so it raises no peak.
            first_pooled = 1 if lengths is not None or (per_item and x.dim() > 2) else max(x.dim() - 3, 0)
            decibels = torch.maximum(
                decibels, decibels.amax(list(range(first_pooled, x.dim())), keepdim=True) - float(top_db)
            )
    return padded.keep(decibels, lengths)


def DB_to_amplitude(x: Tensor, ref: float, power: float) -> Tensor:
    """Convert from decibels: ``ref * 10 ** (power * x / 10)``.

    Args:
        x: Decibels, of any shape.
        ref: What 0 dB becomes.
        power: 1 gives powers, and 0.5 magnitudes.

    Returns:
        The levels, in the shape of ``x`` and in float32 or wider.

    Example:
        >>> DB_to_amplitude(torch.tensor([0.0, 20.0]), 1.0, 0.5)
        tensor([ 1., 10.])
    """
    check_trainable("ref", ref)
    check_trainable("power", power, "exponent")
    return ref * torch.pow(10.0, _real_values(x) * (power / 10))
