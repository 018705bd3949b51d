"""A second device for a machine that has only a CPU.

Its tensors say that they are on ``meta``, but hold real values, so code that reads them runs as it would on a GPU.
Plain ``meta`` tensors have no values, and fake CUDA tensors can kill the process in a backward pass.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode

from sonograd.testing._audit.report import CannotRun
from sonograd.testing._audit.tracing import Tracer, written
from sonograd.testing._isolation import map_leaves, replaced, tensors_in
from sonograd.testing._locations import is_users

DEVICE = torch.device("meta")

#: These build a tensor from Python data behind the dispatcher's back, and on ``meta`` would drop the values.
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)


class NotOnHost(TypeError):
    """NumPy was asked to read the device's memory."""


class Remote(Tensor):
    """A tensor on the stand-in device."""

    local: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, local: Tensor) -> Self:
        remote = Tensor._make_wrapper_subclass(
            cls, local.shape, local.stride(), local.storage_offset(), dtype=local.dtype, device=DEVICE
        )
        torch._C._set_conj(remote, local.is_conj())
        torch._C._set_neg(remote, local.is_neg())
        remote.local = local
        return remote

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: OpOverload, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _run(func, args, kwargs or {})  # a cache may keep one after the audit

    @property
    def is_cuda(self) -> bool:  # type: ignore[override]
        """True for the user, who may ask before calling ``.cuda()``. A library would go on to launch a kernel."""
        return is_users(sys._getframe(1).f_code.co_filename)

    def numpy(self, *, force: bool = False) -> Any:
        if not force:
            raise NotOnHost
        return self.local.numpy(force=True)

    def tolist(self) -> Any:
        return self.local.tolist()

    def __repr__(self, **options: Any) -> str:  # type: ignore[override]
        return repr(self.local)

    def __format__(self, spec: str) -> str:
        return format(self.local, spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.detach().clone()

    def follow(self) -> None:
        """Take on the shape that an operator such as ``unsqueeze_`` has given to the values."""
        local = self.local
        if (self.shape, self.stride()) != (local.shape, local.stride()):
            storage = torch.UntypedStorage(local.untyped_storage().nbytes(), device=DEVICE)
            with torch._C._DisableTorchDispatch():
                self.set_(storage, local.storage_offset(), local.shape, local.stride())


def _local(value: Any) -> Any:
    if isinstance(value, Remote):
        return value.local
    if isinstance(value, Tensor) and value.is_meta:
        raise CannotRun("a tensor was made in a way that the stand-in for a GPU cannot follow")
    return torch.device("cpu") if isinstance(value, torch.device) and value == DEVICE else value


def _run(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Compute on the CPU, and put the result where a GPU would have."""
    if (device := kwargs.get("device")) is not None:
        is_remote = device == DEVICE
    else:
        is_remote = any(isinstance(x, Remote) for x in tensors_in((args, kwargs)))
    result = operator(*map_leaves(_local, args), **map_leaves(_local, kwargs))
    if operator is torch.ops.aten._pack_padded_sequence.default and is_remote:
        return Remote(result[0]), result[1]  # the batch sizes stay on the host

    targets = {id(_local(x)): x for x in written(operator, args, kwargs)}
    for target in targets.values():
        if isinstance(target, Remote):
            target.follow()

    def placed(value: Any) -> Any:
        if id(value) in targets:
            return targets[id(value)]
        return Remote(value.to_dense()) if is_remote and isinstance(value, Tensor) else value

    return map_leaves(placed, result)


class _Operators(Tracer):
    """Also catches the operators that take a device and no tensor."""

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _run(operator, args, kwargs)


class _HostData(TorchFunctionMode):
    """Sends lists, numbers and tensors from the host to the stand-in, where a GPU would get them."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.cuda:
            return args[0].to(DEVICE)
        if func is Tensor.new and isinstance(args[-1], list):
            func = Tensor.new_tensor
        if func in _FROM_DATA:
            device = kwargs.get("device") or getattr(args[0] if args else None, "device", None)
            if device is not None and torch.device(device) == DEVICE:
                return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        elif func in (torch.ctc_loss, torch.nn.functional.ctc_loss) and isinstance(args[0], Remote):
            # On a GPU it moves its own labels and lengths.
            args, kwargs = map_leaves(lambda x: x.to(DEVICE) if isinstance(x, Tensor) else x, (args, kwargs))
        elif func in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[0], Remote):
            x, index, *value = args
            parts = tuple(map(_index, index)) if isinstance(index, tuple) else _index(index)
            return func(x, parts, *(v if isinstance(v, Tensor) else torch.tensor(v, dtype=x.dtype) for v in value))
        return func(*args, **kwargs)


def _index(part: Any) -> Any:
    is_data = isinstance(part, (list, tuple, range)) or getattr(part, "ndim", 0) > 0
    return torch.as_tensor(part) if is_data and not isinstance(part, Tensor) else part


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """``function``, which knows no ``meta``, with the CPU in its place."""

    def local(value: Any) -> Any:
        return "cpu" if isinstance(value, (str, torch.device)) and str(value) == DEVICE.type else value

    return lambda *args, **kwargs: function(*map(local, args), **map_leaves(local, kwargs))


@contextmanager
def stand_in() -> Iterator[None]:
    """Within this context, what is made on ``DEVICE`` or moved to it is a :class:`Remote`."""
    with (
        replaced(torch.autocast, "__init__", _on_cpu(torch.autocast.__init__)),
        replaced(torch, "is_autocast_enabled", _on_cpu(torch.is_autocast_enabled)),
        replaced(torch, "get_autocast_dtype", _on_cpu(torch.get_autocast_dtype)),
        _HostData(),
        _Operators(),
    ):
        yield
