"""Exceptions in Python code that a decoder or an encoder calls.

They cannot pass through C, so they go to ``sys.unraisablehook``, and the library carries on. No ``try`` prevents that:
a signal's handler raises at any instruction, also in soundfile's own callbacks.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

#: Each call under way: its thread, and what was dropped in it.
_calls: dict[object, tuple[int, list[BaseException]]] = {}
_outer_hook = sys.unraisablehook


def _hook(report: Any) -> None:
    # PyAV passes on an ordinary Exception by itself, so any other is from an unrelated finaliser.
    if "cffi" in (report.err_msg or "") or not isinstance(report.exc_value, Exception):
        for thread, dropped in reversed(list(_calls.values())):
            if thread == threading.get_ident():
                dropped.append(report.exc_value)
                return
    _outer_hook(report)


@contextmanager
def raising_dropped() -> Iterator[list[BaseException]]:
    """Collect what this thread drops, and raise the first in place of any result or later error."""
    global _outer_hook
    key, dropped = object(), list[BaseException]()
    try:
        _calls[key] = threading.get_ident(), dropped
        if sys.unraisablehook is not _hook:  # no call follows, so no other thread runs before the change
            _outer_hook, sys.unraisablehook = sys.unraisablehook, _hook
        yield dropped
    finally:
        _calls.pop(key, None)
        if not _calls and sys.unraisablehook is _hook:
            sys.unraisablehook = _outer_hook
        if dropped:
            raise dropped[0] from None
