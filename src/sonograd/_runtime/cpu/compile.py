"""Compiling with Numba, and keeping the result for later processes."""

from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._runtime.building import cache_key

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The arrays that a kernel takes, all contiguous, with Numba's type of each. Samples have the dtype of the call.
Floats: TypeAlias = Annotated[NDArray[np.float32], "float32", 1]
FloatRows: TypeAlias = Annotated[NDArray[np.float32], "float32", 2]
Doubles: TypeAlias = Annotated[NDArray[np.float64], "float64", 1]
DoubleRows: TypeAlias = Annotated[NDArray[np.float64], "float64", 2]
Complexes: TypeAlias = Annotated[NDArray[np.complex64], "complex64", 1]
Integers: TypeAlias = Annotated[NDArray[np.int64], "int64", 1]
IntegerRows: TypeAlias = Annotated[NDArray[np.int64], "int64", 2]
SampleRows: TypeAlias = Annotated[NDArray[Any], None, 2]

#: Numba has no half precision. Such samples reach a kernel as their bits, which ``simd.load`` and ``store`` convert.
_BITS = {torch.float16: torch.uint16, torch.bfloat16: torch.int16}

#: From where up to where.
Span: TypeAlias = tuple[int, int]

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


def _numba_type(kind: Any, sample: str) -> Any:
    if get_origin(kind) is Annotated:
        dtype, n_dims = kind.__metadata__
        return numba.types.Array(getattr(numba, dtype or sample), n_dims, "C")
    if kind in (int, float, bool):
        return numba.typeof(kind())
    is_record = get_origin(kind) is not tuple
    parts = get_type_hints(kind, include_extras=True).values() if is_record else get_args(kind)
    return numba.types.BaseTuple.from_types([_numba_type(part, sample) for part in parts], kind if is_record else None)


class Kernel:
    """Marks a function that Python calls. It is compiled for the types in its annotations."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._kinds = function, list(get_type_hints(function, include_extras=True).values())[:-1]
        self._samples = self._kinds.index(SampleRows) if SampleRows in self._kinds else None
        self._compiled: dict[str, Callable[..., None]] = {}

    def __call__(self, *arguments: Any) -> None:
        """Run it."""
        self.compiled("float32" if self._samples is None else arguments[self._samples].dtype.name)(*arguments)

    def compiled(self, sample: str) -> Callable[..., None]:
        """The function for samples of this dtype: compiled, or loaded from the cache on disk."""
        sample = "float32" if self._samples is None else sample
        if sample not in self._compiled:
            if numba.config.DISABLE_JIT:
                raise RuntimeError("Numba's compiler is switched off by NUMBA_DISABLE_JIT")
            # Numba's cache watches the kernel's own file, but not those of the routines that it calls.
            key = cache_key()
            self._function.__qualname__ = f"{self._function.__name__}_{key}"
            signature = numba.void(*(_numba_type(kind, sample) for kind in self._kinds))
            try:
                self._compiled[sample] = numba.njit(signature, cache=key is not None, **_OPTIONS)(self._function)
            except Exception:  # no folder is writable, or the cache is damaged; any other fault is raised again below
                self._compiled[sample] = numba.njit(signature, **_OPTIONS)(self._function)
        return self._compiled[sample]


def compile_all(module: ModuleType, dtype: torch.dtype) -> None:
    """Compile each kernel that ``module`` defines or imports."""
    for kernel in vars(module).values():
        if isinstance(kernel, Kernel):
            kernel.compiled(str(_BITS.get(dtype, dtype.to_real())).removeprefix("torch."))


def flat(x: Tensor) -> NDArray[Any]:
    """The values of ``x`` in a line. That is its own memory if it is contiguous, and else a copy."""
    x = x.contiguous()
    return (x.detach().view(_BITS[x.dtype]) if x.dtype in _BITS else x).numpy(force=True).ravel()


def rows(x: Tensor) -> NDArray[Any]:
    """The same, with the last axis kept."""
    return flat(x).reshape(-1, x.shape[-1])
