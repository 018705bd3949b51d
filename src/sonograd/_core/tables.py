"""How an operation takes up a table, such as a window or a filter bank, and remembers what it derives from one."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from sonograd._core.checks import check_floating, check_same_device
from sonograd._core.graphs import standing_for
from sonograd._core.modes import can_read, current_stream, is_constant, is_ordinary, is_unwatched, version
from sonograd._core.precision import cast, working_dtype

_MOST_MEMOIZED = 2**17

_Result = TypeVar("_Result")
_Derive = TypeVar("_Derive", bound=Callable[..., Tensor])


def _checked(name: str, x: Tensor, table_name: str, table: Tensor) -> Tensor:
    check_floating(table_name, table)
    check_same_device(name, x, table_name, table, held_by_module=True)
    return table


def table_for(name: str, x: Tensor, table_name: str, table: Tensor) -> Tensor:
    """``table`` in the working precision of ``x``, whose device it must share."""
    table, dtype = _checked(name, x, table_name, table), working_dtype(x.dtype)
    # DistributedDataParallel rewrites buffers on every forward, which would spoil one that is saved for backward.
    if not is_constant(x) or table.requires_grad:
        return table.to(dtype, copy=True)
    return cast(table, dtype)


def tables_for(name: str, x: Tensor, tables: list[tuple[str, Tensor]]) -> list[Tensor]:
    """:func:`table_for` of several named tables that work together. A GPU copies them all in one launch."""
    plain, dtype = [_checked(name, x, *each) for each in tables], working_dtype(x.dtype)
    are_constant = all(map(is_constant, plain))
    if are_constant and is_constant(x):
        return [cast(table, dtype) for table in plain]
    if not (are_constant and len(plain) > 1 and can_read(x)):
        return [table.to(dtype, copy=True) for table in plain]
    joined = cast(torch.cat([table.flatten() for table in plain]), dtype)
    parts = joined.split_with_sizes([table.numel() for table in plain])
    return [part if table.dim() == 1 else part.view_as(table) for part, table in zip(parts, plain, strict=True)]


def brought_to(x: Tensor, table: Tensor) -> Tensor:
    """``table`` on the device of ``x``. This is for lengths and the tables of losses, which need no ``.to()``."""
    # CUDA has read the host's memory by the time it returns. Apple's MPS would read it later, when it may be gone.
    return table if table.device == x.device else table.to(x.device, non_blocking=table.is_cpu and x.is_cuda)


def _uploaded(x: Tensor, tables: list[tuple[str, Tensor]]) -> list[Tensor]:
    """Constant tables of the CPU on the device of ``x``, from where they are kept until their values change."""
    # Memory belongs to the stream that it was filled on. Another might read it too early, or after it was freed.
    key = x.device, working_dtype(x.dtype), current_stream(x.device.index) if x.is_cuda else 0
    results = []
    for name, table in tables:
        copies = _copies_of(table)
        if key not in copies:
            check_floating(name, table)
            with torch.inference_mode(False):
                copies[key] = brought_to(x, cast(table.detach(), key[1]))
        results.append(copies[key])
    return results


def loss_tables(x: Tensor, groups: Sequence[dict[str, Tensor | None]]) -> list[list[Any]]:
    """:func:`tables_for` for a loss, whose tables follow its input. They come in groups, and any may be ``None``."""
    tables = [(name, table) for group in groups for name, table in group.items() if table is not None]
    is_away = not x.is_cpu and is_ordinary(x) and all(table.is_cpu for _, table in tables)
    if is_away and all(can_read(table) and is_constant(table) for _, table in tables):
        ready = iter(_uploaded(x, tables))
    else:
        ready = iter(tables_for("input", x, [(name, brought_to(x, table)) for name, table in tables]))
    return [[None if table is None else next(ready) for table in group.values()] for group in groups]


def loss_table(x: Tensor, name: str, table: Tensor) -> Tensor:
    """The same for a single table."""
    result: Tensor = loss_tables(x, [{name: table}])[0][0]
    return result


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


_copies_of: Callable[[Tensor], dict[Any, Tensor]] = remembered(lambda table: {})
_fingerprint = remembered(lambda table: (table.shape, table.cpu().double().numpy().tobytes()))


def have_same_values(tables: list[Tensor]) -> bool:
    """Whether constant tables are known to be equal. On a GPU this waits when it first sees one."""
    return all(can_read(table) and is_constant(table) for table in tables) and len(set(map(_fingerprint, tables))) == 1
