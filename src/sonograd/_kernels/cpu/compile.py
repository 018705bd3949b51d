"""Compiling with Numba, and keeping the result for later processes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts. Nor is there fastmath, which would lose NaNs, or
# parallel=True, whose threads do not survive a fork.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def routine(function: _Function) -> _Function:
    """Mark a function that only compiled code calls."""
    return cast(_Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inline(function: _Function) -> _Function:
    """Mark a routine that is small enough to be part of its caller's loop."""
    return cast(_Function, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS))


def summation(function: _Function) -> _Function:
    """Mark a routine whose sums may be regrouped into vectors. The grouping is fixed, so the results repeat."""
    return cast(_Function, numba.njit(function, no_cpython_wrapper=True, fastmath={"reassoc"}, **_OPTIONS))


def float_type(n_bytes: int) -> Any:
    """Numba's type for floats of this size."""
    return numba.float32 if n_bytes == 4 else numba.float64


def _source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def compile_kernel(function: Callable[..., None], *argument_types: Any) -> Callable[..., None]:
    """Compile ``function`` for these Numba types, or load it from the cache on disk."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("Numba's compiler is switched off by NUMBA_DISABLE_JIT")
    # Numba's cache watches the kernel's own file, but not those of the routines that it calls.
    function.__qualname__ = f"{function.__name__}_{_source_digest()}"
    signature = numba.void(*argument_types)
    try:
        kernel = numba.njit(signature, cache=True, **_OPTIONS)(function)
    except Exception:  # no folder is writable, or the cache is damaged; any other fault is raised again below
        kernel = numba.njit(signature, **_OPTIONS)(function)
    return cast(Callable[..., None], kernel)
