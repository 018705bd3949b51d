"""To decibels."""

from torch import Tensor

from sonograd._core.checks import check_choice, check_non_negative
from sonograd.functional._decibels import amplitude_to_DB
from sonograd.transforms._lengths import KeepsLength


class AmplitudeToDB(KeepsLength):
    """Convert powers or magnitudes to decibels, with a floor of 1e-10 on the input.

    See :func:`sonograd.functional.amplitude_to_DB` for gradients, and for the axes over which the peak is taken.

    Args:
        stype: ``"power"`` for ``10 log10(x)``; ``"magnitude"`` or ``"amplitude"`` for ``20 log10(x)``.
        top_db: If given, no value lies more than this many decibels below the peak.
        per_item: Take the peak of each index of the first axis alone.

    Example:
        >>> AmplitudeToDB()(torch.tensor([100.0, 1.0, 0.0]))
        tensor([  20.,    0., -100.])
    """

    __constants__ = ("multiplier", "amin", "ref_value", "db_multiplier")

    def __init__(self, stype: str = "power", top_db: float | None = None, *, per_item: bool = False) -> None:
        super().__init__()
        check_choice("stype", stype, ["power", "magnitude", "amplitude"])
        if top_db is not None:
            check_non_negative("top_db", top_db)
        self.stype = stype
        self.top_db = None if top_db is None else float(top_db)
        self.per_item = per_item
        self.multiplier = 10.0 if stype == "power" else 20.0
        self.amin = 1e-10
        self.ref_value = 1.0
        self.db_multiplier = 0.0

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"stype={self.stype!r}, top_db={self.top_db}, per_item={self.per_item}"

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Convert ``x``, which is usually ``(..., freq, time)``, for a padded batch up to each item's ``lengths``."""
        return amplitude_to_DB(x, self.multiplier, self.amin, self.db_multiplier, self.top_db, self.per_item, lengths)
