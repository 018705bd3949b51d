"""Telling the user's lines from those of PyTorch, of other libraries and of these checks."""

import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import torch
from torch.autograd.graph import Node

_HERE = Path(__file__).parent
_TORCH = Path(torch.__file__).parent
_PYTHON = Path(sysconfig.get_path("stdlib"))

#: How much a line says to the user, by the file that it is in.
_MACHINERY, _LIBRARY, _USER = range(3)


@cache
def _rank(filename: str) -> int:
    path = Path(filename)
    if path.is_relative_to(_HERE) or path.is_relative_to(_TORCH) or filename.startswith("<frozen"):
        return _MACHINERY
    if path.is_relative_to(_HERE.parent) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return _LIBRARY
    return _MACHINERY if path.is_relative_to(_PYTHON) else _USER


def is_users(filename: str) -> bool:
    """Whether a source file belongs neither to Python nor to an installed package."""
    return _rank(filename) == _USER


def _best_line(stack: Iterable[tuple[str, int]]) -> str | None:
    """The innermost line of the user's, or else of a library's, in a stack that is given outermost first."""
    best, best_rank, entered = None, _LIBRARY, False
    for filename, line in stack:
        # What lies outside the first of our own frames is the caller of the check, and not its subject.
        entered = entered or filename.startswith(f"{_HERE}{os.sep}")
        if entered and _rank(filename) >= best_rank:
            best, best_rank = f"{filename}:{line}", _rank(filename)
    return best


def current_line() -> str | None:
    """The line that is running, as ``file:line``."""
    frames = reversed(list(traceback.walk_stack(sys._getframe())))
    return _best_line((frame.f_code.co_filename, line) for frame, line in frames)


def raising_line(error: BaseException) -> str | None:
    """The line that ``error`` came from."""
    return _best_line((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__))


def keeping_lines() -> AbstractContextManager[None]:
    """A context in which autograd notes the stack for each node that it makes."""
    return torch.autograd.set_detect_anomaly(True, check_nan=False)


def forward_line(node: Node) -> str | None:
    """The line that added ``node`` to the graph, if that was within :func:`keeping_lines`."""
    stack = "".join(node.metadata.get("traceback_", ()))  # type: ignore[attr-defined]
    return _best_line((file, int(line)) for file, line in re.findall(r'^  File "(.+)", line (\d+)', stack, re.M))
