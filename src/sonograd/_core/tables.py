"""Buffers: how a module keeps its windows, filter banks and state, and how an operation takes a table up."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from sonograd._core.checks import check_floating, check_same_device
from sonograd._core.graphs import standing_for
from sonograd._core.modes import can_read, is_constant, is_unwatched, version
from sonograd._core.precision import cast, working_dtype

#: How far a loaded table may lie from its design, relative to the peak, and still be that design. Mel banks that were
#: computed in float32 throughout, as in torchaudio's checkpoints, come within this.
_ROUNDING = 1e-4

_MOST_MEMOIZED = 2**17

_Result = TypeVar("_Result")
_Derive = TypeVar("_Derive", bound=Callable[..., Tensor])


def table_for(name: str, x: Tensor, table_name: str, table: Tensor) -> Tensor:
    """``table`` in the working precision of ``x``, whose device it must share."""
    check_floating(table_name, table)
    check_same_device(name, x, table_name, table, held_by_module=True)
    dtype = working_dtype(x.dtype)
    # DistributedDataParallel rewrites buffers on every forward, which would spoil one that is saved for backward.
    if not is_constant(x) or table.requires_grad:
        return table.to(dtype, copy=True)
    return cast(table, dtype)


def brought_to(x: Tensor, table: Tensor) -> Tensor:
    """``table`` on the device of ``x``. This is for lengths and the tables of losses, which need no ``.to()``."""
    # Only a copy that starts on the host is safe to use without waiting for it.
    return table if table.device == x.device else table.to(x.device, non_blocking=table.is_cpu)


def loss_table(x: Tensor, name: str, table: Tensor) -> Tensor:
    """:func:`table_for` for a loss, whose tables follow its input."""
    return table_for("input", x, name, brought_to(x, table))


def placed(design: Tensor) -> Tensor:
    """A float64 design where a new tensor would be: on the default device, in the default dtype or float32."""
    default = torch.empty(0)
    return design.to(default.device if design.is_cpu else design.device, working_dtype(default.dtype), copy=True)


def remembered(function: Callable[[Tensor], _Result]) -> Callable[[Tensor], _Result]:
    """``function`` of a constant table, computed again only when the table's values have changed."""
    entries = WeakIdKeyDictionary()

    def look_up(table: Tensor) -> _Result:
        writes, values, result = entries.get(table, (None, None, None))
        is_alike = values is not None and (values.device, values.dtype) == (table.device, table.dtype)
        # Comparing values sees every change, but on a GPU it waits. There it is enough that nothing was written.
        is_untouched = not table.is_cpu and writes is not None and writes == version(table)
        if not (is_alike and (is_untouched or torch.equal(table, values))):
            values, result = table.detach().clone(), function(table.detach())
        entries[table] = version(table), values, result
        return result  # type: ignore[no-any-return]

    return look_up


def memoized(derive: _Derive) -> _Derive:
    """Mark a function ``derive(table, *settings)`` whose many small steps would weigh on a short clip.

    In plain eager mode on the CPU, its last small results are remembered by value. Callers must not write to them.
    """
    results: dict[tuple[bytes, str], Tensor] = {}

    def wrapper(table: Tensor, *settings: Any) -> Tensor:
        is_plain = is_unwatched() and table.is_cpu and is_constant(table) and table.numel() <= _MOST_MEMOIZED
        if not is_plain or Tensor in map(type, settings):
            return derive(table, *settings)
        key = table.numpy(force=True).tobytes(), repr((table.shape, table.dtype, settings))
        result = results.get(key)
        if result is None:
            with torch.inference_mode(False):
                result = derive(table.detach().clone(), *settings)
            if result.numel() <= _MOST_MEMOIZED:
                if len(results) >= 32:
                    results.clear()
                results[key] = result
        return result

    return standing_for(derive, wrapper)


_fingerprint = remembered(lambda table: (table.shape, table.cpu().double().numpy().tobytes()))


def have_same_values(tables: list[Tensor]) -> bool:
    """Whether constant tables are known to be equal. On a GPU this waits when it first sees one."""
    return all(can_read(table) and is_constant(table) for table in tables) and len(set(map(_fingerprint, tables))) == 1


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


class StateModule(nn.Module):
    """A module whose buffers are running sums, which follow ``.to()`` in their device only.

    A cast to half precision would round them away, and one to a real dtype would drop their imaginary parts.
    """

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for name, state in list(self.named_buffers(recurse=False)):
            device = fn(torch.empty(0, device=state.device)).device
            self._buffers[name] = torch.zeros_like(state, device=device) if state.is_meta else state.to(device)
        for child in self.children() if recurse else ():
            child._apply(fn)
        return self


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
