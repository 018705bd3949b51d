"""Calling someone's function or module in float64, without touching it or the random state."""

import copy
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """``value`` with ``function`` applied to each tensor in it, also inside lists, tuples and dicts."""
    if isinstance(value, Tensor):
        return function(value)
    if not tensors_in(value):
        return value
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    items = [map_tensors(function, item) for item in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors that :func:`map_tensors` visits, in its order."""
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


def widened_callable(target: Callable[..., Any]) -> Callable[..., Any]:
    """A float64 copy of a module, or of the one behind a method or a partial call. Anything else is as it was."""
    if isinstance(target, partial):
        return partial(
            widened_callable(target.func), *map_tensors(widened, target.args), **map_tensors(widened, target.keywords)
        )
    if inspect.ismethod(target) and isinstance(target.__self__, nn.Module):
        return partial(target.__func__, widened_callable(target.__self__))
    if not isinstance(target, nn.Module):
        return target
    # deepcopy refuses a tensor that is part of a graph, such as the weight that weight_norm keeps.
    computed = [x for part in target.modules() for x in tensors_in(vars(part)) if not x.is_leaf]
    module = copy.deepcopy(target, {id(x): x.detach().clone() for x in computed}).double()
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.is_complex():
            tensor.data = widened(tensor)
    return module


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
