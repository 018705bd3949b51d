"""What building a kernel must take care of in the rest of the process: forks, logs, and upgrades of the package."""

import hashlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_lock = threading.RLock()

#: The locks that a fork holds. Only the thread that has ``_lock`` touches this.
_held_for_fork: list[Any] = []


def _wait_for_compilers() -> None:
    """A child inherits locks but not the threads that hold them, so a fork waits until none compiles."""
    numba_lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for lock in filter(None, (_lock, numba_lock)):  # Numba may also be compiling for another library
        lock.acquire()
        _held_for_fork.append(lock)


def _release_compilers() -> None:
    for _ in range(len(_held_for_fork)):
        _held_for_fork.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_compilers, after_in_parent=_release_compilers, after_in_child=_release_compilers
    )


@contextmanager
def building() -> Iterator[None]:
    """Hold off forks, and keep Numba's thousands of records out of a log that did not ask for them by name."""
    with _lock:
        logger = logging.getLogger("numba")
        level = logger.level
        logger.setLevel(level or max(logger.getEffectiveLevel(), logging.WARNING))
        try:
            yield
        finally:
            logger.setLevel(level)


def _digest() -> str:
    package = Path(__file__).parents[1]
    folders = (package / name for name in ("_core", "_design", "_ops", "_runtime"))  # all that a kernel may import
    sources = sorted(path for folder in folders for path in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_DIGEST_ON_IMPORT = _digest()


def cache_key() -> str | None:
    """A digest of the kernels' source, or ``None`` if that has changed since the package was imported.

    Kernels are imported on first use. After an upgrade, this process may so be running a mix of two versions.
    """
    return _DIGEST_ON_IMPORT if _digest() == _DIGEST_ON_IMPORT else None
