"""The pseudo-inverse of a table, remembered for as long as the table lives and keeps its values.

The memory is behind an operator, so that compiled code consults it on every call too.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from sonograd._core.precision import widest_dtype, working_dtype
from sonograd._kernels import dispatch


class _Entry(NamedTuple):
    version: int | None
    values: Tensor
    inverse: Tensor


_entries = WeakIdKeyDictionary()


def pseudo_inverse_reference(table: Tensor) -> Tensor:
    """Directions that the table shrinks below 1e-5 of its largest gain are dropped: float32 cannot recover them."""
    inverse: Tensor = torch.linalg.pinv(table.to(widest_dtype(table.device)), rtol=1e-5)
    return inverse.to(working_dtype(table.dtype)).contiguous()


def _remembered(table: Tensor) -> Tensor:
    entry: _Entry | None = _entries.get(table)
    if entry is not None and (entry.values.device, entry.values.dtype) != (table.device, table.dtype):
        entry = None
    version = dispatch.version(table)
    # Comparing values sees every change, but on a GPU it waits. There it is enough that nothing was written.
    if entry is None or table.is_cpu or version is None or version != entry.version:
        if entry is None or not torch.equal(table, entry.values):
            entry = _Entry(version, table.detach().clone(), pseudo_inverse_reference(table.detach()))
        _entries[table] = entry._replace(version=version)
    return entry.inverse.clone()


def _shape(table: Tensor) -> Tensor:
    return table.new_empty(table.shape[::-1], dtype=working_dtype(table.dtype))


dispatch.LIBRARY.define("pseudo_inverse(Tensor table) -> Tensor")
dispatch.LIBRARY.impl("pseudo_inverse", _remembered, "CompositeExplicitAutograd")
dispatch.LIBRARY.impl("pseudo_inverse", _shape, "Meta")


def pseudo_inverse(table: Tensor) -> Tensor:
    """The pseudo-inverse of a matrix that seldom changes."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if dispatch.is_constant(table):
            inverse: Tensor = torch.ops.sonograd.pseudo_inverse(table)
            return inverse
    return pseudo_inverse_reference(table)
