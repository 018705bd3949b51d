"""What PyTorch's tracer and compiler are to treat as variable, and what as constant."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])


def for_any_length(function: _Function) -> _Function:
    """Mark a function whose steps depend on the sizes of its tensors. A trace would keep those of its example."""
    return cast(_Function, torch.jit.script_if_tracing(function))


def constant(n: int) -> int:
    """``n``, which the compiler may then not treat as a symbol. Index arithmetic on symbolic rates takes it minutes."""
    if torch.jit.is_scripting():
        return n
    return len(range(n))
