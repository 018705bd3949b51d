"""Windows and filter banks: how a module keeps them, and how an operation takes them up."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sonograd._core.checks import check_floating, check_same_device
from sonograd._core.precision import working_dtype

#: How far a loaded table may lie from its design, relative to the peak, and still be that design. Mel banks that were
#: computed in float32 throughout, as in torchaudio's checkpoints, come within this.
_ROUNDING = 1e-4


def table_for(name: str, x: Tensor, table_name: str, table: Tensor) -> Tensor:
    """A copy of ``table`` in the working precision of ``x``, whose device it must share."""
    check_floating(table_name, table)
    check_same_device(name, x, table_name, table, held_by_module=True)
    # DistributedDataParallel rewrites buffers on every forward, which would spoil one that is saved for backward.
    return table.to(working_dtype(x.dtype), copy=True)


def brought_to(x: Tensor, table: Tensor) -> Tensor:
    """``table`` on the device of ``x``. This is for lengths and the tables of losses, which need no ``.to()``."""
    # Only a copy that starts on the host is safe to use without waiting for it.
    return table.to(x.device, non_blocking=table.is_cpu)


def loss_table(x: Tensor, name: str, table: Tensor) -> Tensor:
    """:func:`table_for` for a loss, whose tables follow its input."""
    return table_for("input", x, name, brought_to(x, table))


def placed(design: Tensor) -> Tensor:
    """A float64 design where a new tensor would be: on the default device, in the default dtype or float32."""
    default = torch.empty(0)
    return design.to(default.device if design.is_cpu else design.device, working_dtype(default.dtype), copy=True)


class TableModule(nn.Module):
    """A module whose tables keep their precision through casts, checkpoints and the meta device.

    A table is an ordinary buffer, which the user may overwrite. Its float64 design is kept beside it as a NumPy array,
    out of the reach of ``.to()``; the values are kept rather than a recipe, since a recipe need not be picklable.
    """

    def __init__(self) -> None:
        super().__init__()
        self._designs: dict[str, NDArray[np.float64]] = {}
        #: The last table that was loaded, if it was only a rounding of the design.
        self._roundings: dict[str, NDArray[np.float64]] = {}

    def _register_table(self, name: str, design: Tensor, persistent: bool = True) -> None:
        self._designs[name] = _to_array(design)
        self.register_buffer(name, placed(design), persistent)

    def _tables(self) -> dict[str, Tensor]:
        """The tables that are still buffers. One that was made a parameter follows PyTorch's own rules."""
        return {name: table for name in self._designs if (table := self._buffers.get(name)) is not None}

    def _is_unchanged(self, name: str, table: Tensor) -> bool:
        known = self._designs[name], self._roundings.get(name, self._designs[name])
        return any(torch.equal(torch.from_numpy(values).to(table.dtype), table.cpu()) for values in known)

    def _converted(self, name: str, table: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
        """``table`` on ``device`` in ``dtype`` or float32, refilled if it is empty or only a rounded design."""
        dtype = working_dtype(dtype)
        design = torch.from_numpy(self._designs[name])
        if table.is_meta:
            refill = table.shape == design.shape
        else:
            refill = table.dtype != dtype and not table.requires_grad and self._is_unchanged(name, table)
        return design.to(device, dtype, copy=True) if refill else table.to(device, dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = self._tables()
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, table in self._tables().items():
            # Only the device and dtype of the result count: its values may have been rounded, or never written.
            if table is not before[name]:
                self._buffers[name] = self._converted(name, before[name], table.device, table.dtype)
        return self

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name, table in self._tables().items():
            stored = state_dict.get(prefix + name, table)  # a table that is missing stays as it is
            if isinstance(stored, Tensor):
                if stored is not table and _is_rounding_of(torch.from_numpy(self._designs[name]), stored):
                    self._roundings[name] = _to_array(stored)
                device = torch.device("cpu") if assign and stored.is_meta else stored.device
                stored = self._converted(name, stored, device, stored.dtype if assign else table.dtype)
            state_dict[prefix + name] = stored
        # A table that is not saved is loaded all the same.
        unsaved = self._non_persistent_buffers_set
        self._non_persistent_buffers_set = unsaved - self._designs.keys()
        try:
            super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)
        finally:
            self._non_persistent_buffers_set = unsaved


def _to_array(table: Tensor) -> NDArray[np.float64]:
    try:
        return table.detach().cpu().double().numpy().copy()
    except RuntimeError:  # inside torch.func, a tensor does not show its memory
        return np.array(table.tolist())


def _is_rounding_of(design: Tensor, table: Tensor) -> bool:
    if table.is_meta or table.shape != design.shape or not table.is_floating_point():
        return False
    tolerance = _ROUNDING * design.abs().max() + torch.finfo(table.dtype).eps * design.abs()
    return bool(((table.cpu().double() - design).abs() <= tolerance).all())
