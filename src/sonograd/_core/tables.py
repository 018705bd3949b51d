"""How an operation takes up a table, such as a window or a filter bank, and remembers what it derives from one."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from sonograd._core.checks import check_floating, check_same_device
from sonograd._core.graphs import standing_for
from sonograd._core.modes import can_read, is_constant, is_unwatched, version
from sonograd._core.precision import cast, working_dtype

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
    # CUDA has read the host's memory by the time it returns. Apple's MPS would read it later, when it may be gone.
    return table if table.device == x.device else table.to(x.device, non_blocking=table.is_cpu and x.is_cuda)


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
