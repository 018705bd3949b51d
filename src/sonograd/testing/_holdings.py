"""Finding and copying all that a callable holds: in attributes, in containers, and in the variables that it uses."""

import copy
import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from sonograd.testing._locations import is_users

T = TypeVar("T")

_ATOMS = (type(None), int, float, complex, str, bytes, type, torch.dtype, torch.device)
_STATE = (Tensor, nn.Module, torch.Generator, random.Random)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def variables_of(function: FunctionType) -> dict[str, Any]:
    """What a function of the user's reaches by name, other than through its arguments."""
    if not is_users(function.__code__.co_filename):
        return {}
    space = function.__globals__
    variables = {name: space[name] for name in _global_names(function.__code__) if name in space}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            variables[name] = cell.cell_contents
    return variables


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, torch.jit.ScriptModule):
        return dict(
            [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False), *value.named_children()]
        )
    attributes = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        registered = [attributes.pop(kind) for kind in ("_parameters", "_buffers", "_modules")]
        return {name: part for parts in (*registered, attributes) for name, part in parts.items()}
    attributes |= {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    source = getattr(sys.modules.get(type(value).__module__), "__file__", None) or "<input>"
    # A library's object may lead anywhere, as a logger or a compiler does. Enter it only if it plainly has state.
    is_open = is_users(source) or isinstance(value, SimpleNamespace)
    return attributes if is_open or any(isinstance(part, _STATE) for part in attributes.values()) else {}


def _parts(value: Any) -> list[tuple[str, Any]]:
    """What ``value`` holds directly, each with the step that extends a path to it."""
    if isinstance(value, (Tensor, ModuleType, *_ATOMS)):
        return []
    if isinstance(value, dict):
        return [(f"[{key!r}]", part) for key, part in value.items()]
    if isinstance(value, (list, tuple, deque)):
        return [(f"[{index}]", part) for index, part in enumerate(value)]
    if isinstance(value, MethodType):
        return [("", value.__self__)]
    if isinstance(value, partial):
        return [("", value.func), (".args", value.args), (".keywords", value.keywords)]
    named = variables_of(value) if isinstance(value, FunctionType) else _attributes(value)
    return [(f".{name}", part) for name, part in named.items()]


def holdings(value: Any, name: str = "", stop: Callable[[Any], bool] | None = None) -> Iterator[tuple[str, Any]]:
    """``value`` and all that it holds, each once, by its shortest path. What meets ``stop`` is not looked into."""
    queue, seen = deque([(name, value)]), {id(value): value}
    while queue:
        path, whole = queue.popleft()
        yield path.removeprefix("."), whole
        for step, part in () if stop is not None and stop(whole) else _parts(whole):
            if isinstance(part, _ATOMS) or id(part) not in seen:
                seen[id(part)] = part
                queue.append((path + step, part))


def held(kind: type[T], value: Any, name: str = "", stop: Callable[[Any], bool] | None = None) -> dict[str, T]:
    """The :func:`holdings` of one kind."""
    return {path: part for path, part in holdings(value, name, stop) if isinstance(part, kind)}


def _has_state(value: Any) -> bool:
    return any(isinstance(part, _STATE) for _, part in holdings(value))


def _twin(function: FunctionType, own: dict[str, Any]) -> FunctionType:
    """``function`` with a namespace of its own, and with empty cells for the variables in ``own``."""
    code = function.__code__
    shared = zip(code.co_freevars, function.__closure__ or (), strict=True)
    cells = tuple(CellType() if name in own else cell for name, cell in shared)
    twin = FunctionType(code, dict(function.__globals__), function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__dict__.update(function.__dict__)
    return twin


def _assign(function: FunctionType, name: str, value: Any) -> None:
    if function.__closure__ is not None and name in function.__code__.co_freevars:
        function.__closure__[function.__code__.co_freevars.index(name)].cell_contents = value
    else:
        function.__globals__[name] = value


def _copy_of_script(script: nn.Module) -> nn.Module:
    twin = copy.deepcopy(script)
    # Its parameters come as plain clones, which lead back to the originals.
    originals = list(script.parameters())
    parameters = {id(x): nn.Parameter(x.detach().clone(), x.requires_grad) for x in originals}
    for new, old in zip(twin.modules(), script.modules(), strict=True):
        for name, x in old.named_parameters(recurse=False):
            setattr(new, name, parameters[id(x)])
    return twin


def _copy_or_share(value: Any, memo: dict[int, Any]) -> None:
    size = len(memo)
    try:
        copy.deepcopy(value, memo)
    except Exception:  # each type refuses in its own way
        while len(memo) > size:
            memo.popitem()  # forget what is half made
        memo[id(value)] = value


def copied(value: T, replacing: Mapping[int, Any] | None = None) -> T:
    """A deep copy, also of what ``copy.deepcopy`` refuses or shares.

    A tensor that is part of a graph is detached. A function gets its own copies of the tensors, modules and generators
    that it uses. What cannot be copied, such as a lock, is shared. ``replacing`` gives, by ``id``, the parts to put in
    the place of some.
    """
    memo = dict(replacing or {})
    twins: list[tuple[FunctionType, dict[str, Any]]] = []
    opaque = []
    # What has its copy is not looked into, except that a function gets its variables afterwards.
    for _, part in holdings(value, stop=lambda part: id(part) in memo and not inspect.isfunction(part)):
        if id(part) in memo:
            continue
        if isinstance(part, nn.UninitializedBuffer):
            memo[id(part)] = type(part)(device=part.device, dtype=part.dtype)  # type: ignore[call-arg]
        elif isinstance(part, Tensor):
            if not part.is_leaf:
                memo[id(part)] = part.detach().clone()
        elif isinstance(part, torch.jit.ScriptModule):
            memo[id(part)] = _copy_of_script(part)
        elif inspect.isfunction(part):
            if own := {name: variable for name, variable in variables_of(part).items() if _has_state(variable)}:
                memo[id(part)] = _twin(part, own)
                twins.append((memo[id(part)], own))
        elif not isinstance(part, (dict, list, tuple, set, *_ATOMS)) and not _parts(part):
            opaque.append(part)
    for part in opaque:
        _copy_or_share(part, memo)
    for twin, own in twins:
        for name, variable in own.items():
            _assign(twin, name, copy.deepcopy(variable, memo))
    return copy.deepcopy(value, memo)
