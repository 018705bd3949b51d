"""Modules that keep their buffers right through casts, checkpoints, the meta device and other people's loaders."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sonograd._core import pretrained
from sonograd._core.modes import is_batched
from sonograd._core.precision import widest_dtype, working_dtype
from sonograd._core.tables import placed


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

    def _from_pretrained(self, name: str, value: Tensor) -> Tensor:
        """What to keep of ``value``, which transformers assigns."""
        if pretrained.is_stored(value):
            return value
        return self._converted(name, self._kept()[name], value.device, value.dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        is_buffer = isinstance(value, Tensor) and not isinstance(value, nn.Parameter) and name in self._kept()
        super().__setattr__(
            name, self._from_pretrained(name, value) if is_buffer and pretrained.is_loading() else value
        )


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

    A table is an ordinary buffer, which the user may overwrite. Its float64 design is kept beside it as a NumPy array,
    out of the reach of ``.to()``; the values are kept rather than a recipe, since a recipe need not be picklable.
    """

    _takes_casts = True
    #: How far a loaded table may lie from its design, relative to the peak, and still be that design. Mel banks that
    #: were computed in float32 throughout, as in torchaudio's checkpoints, come within this.
    _tolerance = 1e-4
    #: The tables that the user has replaced on the meta device, so that only a checkpoint can have their values.
    _unknown: frozenset[str] = frozenset()

    def __init__(self) -> None:
        super().__init__()
        self._designs: dict[str, NDArray[np.float64]] = {}
        #: The last table that was loaded, if it was only a rounding of the design.
        self._roundings: dict[str, NDArray[np.float64]] = {}

    def _register_table(self, name: str, design: Tensor, persistent: bool = True) -> None:
        self.register_buffer(name, placed(design), persistent)
        self._designs[name] = to_array(design)

    def _kept(self) -> dict[str, Tensor]:
        """The tables that are still buffers. One that was made a parameter follows PyTorch's own rules."""
        return {name: table for name in self._designs if (table := self._buffers.get(name)) is not None}

    def _precision(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        return working_dtype(dtype) if self._takes_casts else widest_dtype(device)

    def _is_unchanged(self, name: str, table: Tensor) -> bool:
        known = self._designs[name], self._roundings.get(name, self._designs[name])
        # A cast may have gone by way of float32, and rounding twice is not always the same as rounding once.
        versions = (x for values in map(torch.from_numpy, known) for x in (values, values.float()))
        return any(torch.equal(values.to(table.dtype), table.cpu()) for values in versions)

    def _converted(self, name: str, buffer: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
        """The table is filled anew if it is empty, or only a rounded design."""
        dtype = self._precision(device, dtype)
        design = torch.from_numpy(self._designs[name])
        if buffer.is_meta:
            refill = buffer.shape == design.shape
        else:
            refill = buffer.dtype != dtype and not buffer.requires_grad and self._is_unchanged(name, buffer)
        return design.to(device, dtype, copy=True) if refill else buffer.to(device, dtype)

    def _loaded(self, name: str, stored: Tensor, dtype: torch.dtype) -> Tensor:
        """What the table is to be, given what a checkpoint holds."""
        design = torch.from_numpy(self._designs[name])
        if not stored.is_meta and stored.shape == design.shape and stored.is_floating_point():
            # A loader may have widened it already, which does not bring the lost digits back.
            narrow = _narrowed(stored, torch.bfloat16, torch.float16) if self._tolerance > 0 else stored
            room = self._tolerance * design.abs().max() + torch.finfo(narrow.dtype).eps * design.abs()
            if ((narrow.cpu().double() - design).abs() <= room).all():
                self._roundings[name], stored = to_array(narrow), narrow
        return self._converted(name, stored, stored.device, dtype)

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

    def _from_pretrained(self, name: str, value: Tensor) -> Tensor:
        if pretrained.is_stored(value):
            return self._loaded(name, _narrowed(value, torch.float32), value.dtype)
        if name in self._unknown:
            raise RuntimeError(
                f"the checkpoint has no {name} for {type(self).__name__}, and the model made its own on the meta "
                "device, where it has no values; make it with device='cpu'"
            )
        return super()._from_pretrained(name, value)

    def _is_narrow(self, table: Tensor) -> bool:
        """Whether a constant has fewer digits than a table is kept in."""
        if not table.is_floating_point() or table.dtype == self._precision(table.device, table.dtype):
            return False
        return not table.requires_grad and not is_batched(table)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add or replace a buffer. A table is widened, so that a narrow one is always the work of an unseen cast."""
        if tensor is not None and name in self._designs:
            self._unknown = self._unknown | {name} if tensor.is_meta else self._unknown - {name}
            tensor = tensor.to(self._precision(tensor.device, tensor.dtype)) if self._is_narrow(tensor) else tensor
        super().register_buffer(name, tensor, persistent)

    def __getattr__(self, name: str) -> Tensor | nn.Module:
        """A table that was cast through ``.data``, as FSDP does it, is restored before its next use."""
        table: Tensor | None = self.__dict__.get("_buffers", {}).get(name)
        if table is None:
            return super().__getattr__(name)
        if self._is_narrow(table) and name in self._designs:
            if table.element_size() < 4 and not table.is_meta and not self._is_unchanged(name, table):
                raise RuntimeError(
                    f"{name} of {type(self).__name__} was rounded to {table.dtype} without a call of .to(), and cannot "
                    "be restored, since it had been changed; leave buffers as they are (buffer_dtype=None in FSDP)"
                )
            with torch.inference_mode(False):
                table = self._buffers[name] = self._converted(name, table, table.device, table.dtype)
        return table

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        for name, table in self._kept().items():
            if self._is_narrow(table):  # an earlier release kept what was assigned as it was
                self._buffers[name] = self._converted(name, table, table.device, table.dtype)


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
