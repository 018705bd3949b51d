"""A function's arguments as a PyTorch operator takes them.

An operator knows tensors, numbers, strings and lists of those. So a ``NamedTuple`` is passed field by field, and a
list of such records, which must not be empty, as one list for each field. Those pieces are the *leaves*.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args, get_origin, get_type_hints

from torch import Tensor

_TYPES = {Tensor: "Tensor", Tensor | None: "Tensor?", int: "SymInt", float: "float", bool: "bool", str: "str"}


def declare(name: str, kind: Any) -> list[tuple[str, str]]:
    """The type and the name of each leaf of an argument."""
    if kind in _TYPES:
        return [(_TYPES[kind], name)]
    if get_origin(kind) is list:
        return [(f"{leaf}[]", leaf_name) for leaf, leaf_name in declare(name, *get_args(kind))]
    return [leaf for field, part in get_type_hints(kind).items() for leaf in declare(f"{name}_{field}", part)]


def flatten(values: Iterable[Any]) -> list[Any]:
    """The leaves of some arguments."""
    leaves = []
    for value in values:
        if isinstance(value, tuple):
            leaves += flatten(value)
        elif isinstance(value, list):
            leaves += [list(column) for column in zip(*[flatten(record) for record in value], strict=True)]
        else:
            leaves.append(value)
    return leaves


def reader(kind: Any) -> Callable[[Iterator[Any]], Any]:
    """What puts an argument together again from its leaves."""
    if kind in _TYPES:
        return next
    if get_origin(kind) is list:
        read, width = reader(*get_args(kind)), len(declare("", kind))
        return lambda leaves: [read(iter(row)) for row in zip(*[next(leaves) for _ in range(width)], strict=True)]
    fields = [reader(part) for part in get_type_hints(kind).values()]
    return lambda leaves: kind(*[read(leaves) for read in fields])


def tensors_in(leaves: Iterable[Any]) -> list[Tensor]:
    """The tensors among some leaves."""
    return [x for leaf in leaves for x in (leaf if isinstance(leaf, list) else (leaf,)) if isinstance(x, Tensor)]


def map_tensors(function: Callable[[Any], Any], leaves: Iterable[Any], kind: Any = Tensor) -> list[Any]:
    """The leaves, with ``function`` applied to each tensor, or to each instance of ``kind``."""
    return [
        map_tensors(function, leaf, kind)
        if isinstance(leaf, list)
        else function(leaf)
        if isinstance(leaf, kind)
        else leaf
        for leaf in leaves
    ]
