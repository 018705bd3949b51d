"""Watching the operators that a call runs."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from sonograd.testing._isolation import tensors_in
from sonograd.testing._locations import current_line


def memory(x: Tensor) -> int:
    """A key that a tensor shares with its views. It may be given out again once they are all gone."""
    return id(x) if x.is_sparse or x.is_mkldnn else int(x.untyped_storage()._cdata)


def written(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Tensor]:
    """The arguments that an operator writes to."""
    for index, argument in enumerate(operator._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            yield from tensors_in(args[index] if index < len(args) else kwargs.get(argument.name))


def allocates(operator: OpOverload) -> bool:
    """Whether an operator returns memory as it finds it."""
    return operator.namespace == "aten" and "empty" in operator.name()


class Tracer(TorchDispatchMode):
    """A context in which each operator, forward or backward, goes through :meth:`run`."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled during an audit, and shielding a mode from the compiler imports it

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return self.run(func, args, kwargs or {})

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The operator's result."""
        raise NotImplementedError


class WriteLog(Tracer):
    """Notes which line writes to which tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[Tensor, str | None]] = []

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.entries.extend((x, current_line()) for x in written(operator, args, kwargs))
        return operator(*args, **kwargs)

    def writes(self, x: Tensor, start: int = 0) -> list[str | None]:
        """The lines that wrote to ``x`` or to a view of it, from the entry ``start`` on."""
        return [line for target, line in self.entries[start:] if memory(target) == memory(x)]
