"""Modules that keep their buffers right through casts, checkpoints, the meta device and other people's loaders."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sonograd._core import pretrained
from sonograd._core.modes import is_ordinary, is_transformed, version
from sonograd._core.precision import widest_dtype, working_dtype
from sonograd._core.tables import placed

_HALVES = torch.bfloat16, torch.float16


class _Keeper(nn.Module):
    """A module that decides for itself what becomes of its buffers."""

    #: Whether ``.double()`` and the like concern them.
    _takes_casts = False

    def _kept(self) -> dict[str, Tensor]:
        """The buffers that these rules are for."""
        raise NotImplementedError

    def _converted(self, name: str, buffer: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
        """What ``buffer`` is to be when ``device`` and ``dtype`` are asked for. It may be on the meta device."""
        raise NotImplementedError

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        kept = self._kept()

        def convert(x: Tensor) -> Tensor:
            name = next((name for name, buffer in kept.items() if buffer is x), None)
            if name is None:
                return fn(x)
            # `fn` may round the values or leave them unwritten, so it is only asked where they are to go.
            probe = fn(x.new_zeros(1, dtype=x.dtype if self._takes_casts else torch.float32))
            result = self._converted(name, x, probe.device, probe.dtype)
            return result.share_memory_() if probe.is_cpu and probe.is_shared() else result

        super()._apply(convert, recurse)  # type: ignore[no-untyped-call]
        return self

    def _from_pretrained(self, name: str, buffer: Tensor, value: Tensor) -> Tensor:
        """What is to take the place of ``buffer`` when transformers assigns ``value``."""
        return value if pretrained.is_stored(value) else self._converted(name, buffer, value.device, value.dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        is_constant = isinstance(value, Tensor) and not isinstance(value, nn.Parameter)
        if is_constant and pretrained.is_loading() and name in (kept := self._kept()):
            value = self._from_pretrained(name, kept[name], value)
        super().__setattr__(name, value)


class StateModule(_Keeper):
    """A module whose buffers are running sums, which start from zero and follow ``.to()`` in their device only.

    A cast to half precision would round them away, and one to a real dtype would drop their imaginary parts.
    """

    def _kept(self) -> dict[str, Tensor]:
        return {name: state for name, state in self._buffers.items() if state is not None}

    def _converted(self, name: str, buffer: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
        return torch.zeros_like(buffer, device=device) if buffer.is_meta else buffer.to(device)


class TableModule(_Keeper):
    """A module whose tables keep their precision.

    A table is an ordinary buffer, which the user may overwrite. Two things are kept beside it:

    - Its float64 *design*, which fills it again after a cast or on the way from the meta device. That is a NumPy array,
      out of the reach of ``.to()``, and not a recipe, which need not be picklable.
    - An *alias* of its memory. FSDP and others cast a buffer by giving it new ``.data``, which calls no hook. The alias
      then shows that this has happened, and still has the values.
    """

    _takes_casts = True
    #: How far a loaded table may lie from its design, relative to the peak, and still be that design. Mel banks that
    #: were computed in float32 throughout, as in torchaudio's checkpoints, come within this.
    _tolerance = 1e-4

    def __init__(self) -> None:
        super().__init__()
        self._designs: dict[str, NDArray[np.float64]] = {}
        #: The last table that was loaded, if it was only a rounding of the design.
        self._roundings: dict[str, NDArray[np.float64]] = {}

    def _register_table(self, name: str, design: Tensor, persistent: bool = True) -> None:
        self._designs[name] = to_array(design)
        self.register_buffer(name, _with_alias(placed(design)), persistent)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add or replace a buffer. A table that comes in half precision is widened."""
        if tensor is not None and name in self._designs and not tensor.is_meta:
            tensor = _with_alias(self._widened(tensor))
        super().register_buffer(name, tensor, persistent)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        for name, table in self._buffers.items():
            if name in self._designs and table is not None and _alias_of(table) is None and not table.is_meta:
                self._buffers[name] = _with_alias(self._widened(table))  # it is from the first release

    def __getattr__(self, name: str) -> Tensor | nn.Module:
        table: Tensor | None = self.__dict__.get("_buffers", {}).get(name)
        if table is None or name not in self._designs:
            return super().__getattr__(name)
        return self._restored(name, table)

    def _kept(self) -> dict[str, Tensor]:
        """The tables that are still buffers. One that was made a parameter follows PyTorch's own rules."""
        tables = {name: self._buffers.get(name) for name in self._designs}
        return {name: self._restored(name, table) for name, table in tables.items() if table is not None}

    def _precision(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        return working_dtype(dtype) if self._takes_casts else widest_dtype(device)

    def _is_narrow(self, table: Tensor) -> bool:
        """Whether a constant has fewer digits than a table is kept in."""
        if not table.is_floating_point() or table.dtype == self._precision(table.device, table.dtype):
            return False
        return not table.requires_grad and not is_transformed(table)

    def _widened(self, table: Tensor) -> Tensor:
        return table.to(self._precision(table.device, table.dtype)) if self._is_narrow(table) else table

    def _is_unchanged(self, name: str, table: Tensor) -> bool:
        known = self._designs[name], self._roundings.get(name, self._designs[name])
        return any(_is_cast_of(torch.from_numpy(values), table, table.dtype) for values in known)

    def _restored(self, name: str, table: Tensor) -> Tensor:
        """The table, with any cast undone that was made behind the module's back."""
        alias = None if torch.compiler.is_compiling() else _alias_of(table)
        has_new_data = alias is not None and alias.data_ptr() != table.data_ptr()
        if not (has_new_data or self._is_narrow(table)) or table.requires_grad or table.is_meta:
            return table
        return self._undo_cast(name, table)

    def _undo_cast(self, name: str, table: Tensor) -> Tensor:
        alias, values = _alias_of(table), table
        if alias is not None and not alias.is_meta and _is_cast_of(alias, table, *_HALVES, torch.float32, table.dtype):
            values = alias
        elif alias is None and table.dtype in _HALVES and not self._is_unchanged(name, table):
            raise RuntimeError(
                f"{name} of {type(self).__name__} was replaced by other values in {table.dtype} without a call of "
                ".to(), which looks like a cast that cannot be undone; keep buffers in float32"
            )
        with torch.inference_mode(False):
            table = self._buffers[name] = _with_alias(self._converted(name, values, table.device, table.dtype))
        return table

    def _converted(self, name: str, buffer: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
        """The table is filled anew if it is empty, or only a rounded design."""
        dtype = self._precision(device, dtype)
        design = torch.from_numpy(self._designs[name])
        if buffer.is_meta:
            refill = buffer.shape == design.shape
        else:
            refill = buffer.dtype != dtype and not buffer.requires_grad and self._is_unchanged(name, buffer)
        return design.to(device, dtype, copy=True) if refill else buffer.to(device, dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        lost = [name for name, table in self._kept().items() if _is_lost(table)]
        super()._apply(fn, recurse)
        for name, table in self._kept().items():
            if not (table.is_meta and name in lost):
                _with_alias(table)
        return self

    def _loaded(self, name: str, stored: Tensor, dtype: torch.dtype) -> Tensor:
        """What the table is to be, given what a checkpoint holds."""
        design = torch.from_numpy(self._designs[name])
        if not stored.is_meta and stored.shape == design.shape and stored.is_floating_point():
            # A loader may have widened it already, which does not bring the lost digits back.
            narrow = _narrowed(stored, *_HALVES) if self._tolerance > 0 else stored
            room = self._tolerance * design.abs().max() + torch.finfo(narrow.dtype).eps * design.abs()
            if ((narrow.cpu().double() - design).abs() <= room).all():
                self._roundings[name], stored = to_array(narrow), narrow
        return self._converted(name, stored, stored.device, dtype)

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._kept()  # which restores them
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name, table in self._kept().items():
            stored = state_dict.get(prefix + name, table)  # a table that is missing stays as it is
            if isinstance(stored, Tensor):
                dtype = stored.dtype if assign else table.dtype
                stored = stored if stored is table else self._loaded(name, stored, dtype)
                device = torch.device("cpu") if assign and stored.is_meta else stored.device
                stored = self._converted(name, stored, device, dtype)
            state_dict[prefix + name] = stored
        # A table that is not saved is loaded all the same.
        unsaved = self._non_persistent_buffers_set
        self._non_persistent_buffers_set = unsaved - self._designs.keys()
        try:
            super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)
        finally:
            self._non_persistent_buffers_set = unsaved

    def _from_pretrained(self, name: str, buffer: Tensor, value: Tensor) -> Tensor:
        if pretrained.is_stored(value):
            return self._loaded(name, _narrowed(value, torch.float32), value.dtype)
        if _is_lost(buffer):
            raise RuntimeError(
                f"the checkpoint has no {name} for {type(self).__name__}, and the model made or changed its own on the "
                "meta device, where it has no values; assign one that was made with device='cpu'"
            )
        return super()._from_pretrained(name, buffer, value)


def _with_alias(table: Tensor) -> Tensor:
    """The alias is an attribute of the tensor, so one that a caller swaps in for a while is seen to have none."""
    if is_ordinary(table) and not table.requires_grad and not is_transformed(table):
        table._sonograd_alias = table.detach()  # type: ignore[attr-defined]
    return table


def _alias_of(table: Tensor) -> Tensor | None:
    return getattr(table, "_sonograd_alias", None)


def _is_lost(table: Tensor) -> bool:
    """Whether the user has made or changed ``table`` on the meta device, so that its design is not its values."""
    return table.is_meta and (_alias_of(table) is None or bool(version(table)))


def _is_cast_of(source: Tensor, table: Tensor, *by_way_of: torch.dtype) -> bool:
    """Whether ``table`` is what ``source`` gives in one of these dtypes. Rounding to float32 first can change that."""
    source, table = source.cpu(), table.cpu()
    casts = (start.to(dtype) for dtype in by_way_of for start in (source, source.float()))
    return any(torch.equal(cast.to(table.dtype), table) for cast in casts)


def to_array(table: Tensor) -> NDArray[np.float64]:
    """The values, as a design is kept."""
    try:
        return table.detach().cpu().double().numpy().copy()
    except RuntimeError:  # inside torch.func, a tensor does not show its memory
        return np.array([float(value) for value in table.flatten()]).reshape(table.shape)


def _narrowed(table: Tensor, *dtypes: torch.dtype) -> Tensor:
    """``table`` in the first of ``dtypes`` that holds all of its values, if any does."""
    narrower = (table.to(dtype) for dtype in dtypes if not table.requires_grad and not table.is_meta)
    return next((each for each in narrower if torch.equal(each.to(table.dtype), table)), table)
