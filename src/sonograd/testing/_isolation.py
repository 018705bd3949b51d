"""Calling someone's function or module in float64, without touching it or the random state."""

import copy
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from sonograd.testing._holdings import copied, held

T = TypeVar("T")


def as_arguments(inputs: Tensor | Sequence[Any]) -> list[Any]:
    """The positional arguments that ``inputs`` stands for."""
    if not isinstance(inputs, (Tensor, list, tuple)):
        raise TypeError(f"inputs must be a tensor, or a list or tuple of arguments, but got {type(inputs).__name__}")
    return [inputs] if isinstance(inputs, Tensor) else list(inputs)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """``value`` with ``function`` applied to everything in it that is no list, tuple or dict."""
    if not isinstance(value, (dict, list, tuple)):
        return function(value)
    before = list(value.values() if isinstance(value, dict) else value)
    after = [map_leaves(function, item) for item in before]
    if all(a is b for a, b in zip(after, before, strict=True)):
        return value
    if isinstance(value, dict):
        twin = copy.copy(value)  # a subclass stays what it is
        for key, item in zip(value, after, strict=True):
            twin[key] = item
        return twin
    return value._make(after) if hasattr(value, "_make") else type(value)(after)


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors that :func:`map_leaves` visits, in its order."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def is_inexact(x: Tensor) -> bool:
    """Whether ``x`` can have a gradient."""
    return x.is_floating_point() or x.is_complex()


def widened(x: Tensor) -> Tensor:
    """A detached copy, in double precision unless it holds integers."""
    dtype = torch.promote_types(x.dtype, torch.float64) if is_inexact(x) else x.dtype
    return x.detach().to(dtype, copy=True, memory_format=torch.contiguous_format)


def widened_copy(value: T) -> T:
    """A copy of a module, or of anything else that holds tensors, in double precision."""
    value = copied(value)
    for module in held(nn.Module, value, stop=lambda part: isinstance(part, nn.Module)).values():
        module.double()
    for tensor in held(Tensor, value).values():  # .double() misses plain attributes and complex tensors
        if is_inexact(tensor) and torch.finfo(tensor.dtype).bits < 64:
            tensor.data = widened(tensor)
    return value


def isolated(value: Any) -> Any:
    """A copy of a tensor, module or generator, in double precision; also of one behind a method or a partial call."""
    if isinstance(value, Tensor):
        return widened(value)
    if isinstance(value, nn.Module):
        return widened_copy(value)
    if isinstance(value, (torch.Generator, random.Random)):
        return copy.deepcopy(value)
    if isinstance(value, partial):
        function, args, keywords = map_leaves(isolated, (value.func, value.args, value.keywords))
        return partial(function, *args, **keywords)
    if inspect.ismethod(value) and isinstance(value.__self__, nn.Module):
        return partial(value.__func__, isolated(value.__self__))
    return value


@contextmanager
def replayable_draws() -> Iterator[Callable[[], None]]:
    """Give a function that winds the global generators back to where they are now, and call it at the end."""
    generators: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
        (torch.get_rng_state, torch.set_rng_state),
        (random.getstate, random.setstate),
    ]
    if torch.cuda.is_initialized():
        generators.append((torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all))
    if (numpy := sys.modules.get("numpy")) is not None:
        generators.append((numpy.random.get_state, numpy.random.set_state))
    states = [get_state() for get_state, _ in generators]

    def rewind() -> None:
        for (_, set_state), state in zip(generators, states, strict=True):
            set_state(state)

    try:
        yield rewind
    finally:
        rewind()


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for a while."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
