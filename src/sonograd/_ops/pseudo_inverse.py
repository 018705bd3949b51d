"""The pseudo-inverse of a table, remembered for as long as the table lives and keeps its values.

The memory is behind an operator, so that compiled code consults it on every call too.
"""

import torch
from torch import Tensor

from sonograd._core.graphs import standing_for
from sonograd._core.modes import is_constant
from sonograd._core.precision import widest_dtype, working_dtype
from sonograd._core.tables import remembered
from sonograd._runtime.fused import LIBRARY


def _invert(table: Tensor) -> Tensor:
    """Directions that the table shrinks below 1e-5 of its largest gain are dropped: float32 cannot recover them."""
    inverse: Tensor = torch.linalg.pinv(table.to(widest_dtype(table.device)), rtol=1e-5)
    return inverse.to(working_dtype(table.dtype)).contiguous()


_look_up = remembered(_invert)

LIBRARY.define("pseudo_inverse(Tensor table) -> Tensor")
LIBRARY.impl("pseudo_inverse", lambda table: _look_up(table).clone(), "CompositeExplicitAutograd")
LIBRARY.impl(
    "pseudo_inverse", lambda table: table.new_empty(table.shape[::-1], dtype=working_dtype(table.dtype)), "Meta"
)

#: The pseudo-inverse of a matrix that seldom changes.
pseudo_inverse = standing_for(
    _invert, lambda table: torch.ops.sonograd.pseudo_inverse(table) if is_constant(table) else _invert(table)
)
