"""The user's choice between kernels and plain PyTorch, and what happens when a kernel cannot be built."""

import importlib
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal

import torch

from sonograd._core.checks import check_choice
from sonograd._runtime.building import building

_BACKENDS = ["auto", "kernel", "reference"]
_DEFAULT_BACKEND = os.environ.get("SONOGRAD_BACKEND") or "auto"


class _Choice(threading.local):
    def __init__(self) -> None:
        self.backend = _DEFAULT_BACKEND


_choice = _Choice()
_failures: dict[tuple[str, torch.device, torch.dtype, tuple[int, ...]], Exception | None] = {}
_warned: set[tuple[str, str]] = set()
_importing_process = os.getpid()


@contextmanager
def backend(name: Literal["auto", "kernel", "reference"]) -> Iterator[None]:
    """Choose how operations are computed in this thread, for the length of a ``with`` block.

    Outside any block, the environment variable ``SONOGRAD_BACKEND`` decides; it is read on import. A backward pass
    follows the route of its forward pass. Activation checkpointing repeats the forward pass later, and perhaps on
    another thread, so there the block belongs inside the checkpointed function.

    Args:
        name: ``"auto"`` uses a fused kernel for large inputs, and warns once and does without if the kernel cannot
            be built. ``"kernel"`` uses one at any size wherever one supports the call, and raises if it cannot be
            built. ``"reference"`` uses plain PyTorch throughout.

    Example:
        >>> with sonograd.backend("reference"):
        ...     loss = sonograd.losses.STFTLoss()(torch.randn(4, 16000), torch.randn(4, 16000))
    """
    check_choice("name", name, _BACKENDS)
    previous, _choice.backend = _choice.backend, name
    try:
        yield
    finally:
        _choice.backend = previous


def current_backend() -> str:
    """The backend in force in this thread."""
    check_choice("SONOGRAD_BACKEND", _choice.backend, _BACKENDS)
    return _choice.backend


def has_kernels(device: torch.device) -> bool:
    """Whether kernels are written for this kind of device. ROCm calls itself CUDA, but has no NVRTC."""
    return device.type == "cpu" or (device.type == "cuda" and torch.version.hip is None)


def is_forked() -> bool:
    """Whether this process is a fork of the one that imported sonograd."""
    return os.getpid() != _importing_process


def kernels(operation: str, device: torch.device) -> ModuleType:
    """The module that holds the kernels of ``operation`` for ``device``."""
    return importlib.import_module(f"sonograd._ops.{operation}.{device.type}")


def _load(operation: str, device: torch.device, dtype: torch.dtype, variant: tuple[int, ...]) -> None:
    module = kernels(operation, device)
    if hasattr(module, "units"):
        from sonograd._runtime.cuda.launch import program

        for unit in module.units(dtype, *variant):
            program(unit, device)
    else:
        from sonograd._runtime.cpu.compile import compile_all

        compile_all(module, dtype)


def is_loaded(operation: str, device: torch.device, dtype: torch.dtype, variant: tuple[int, ...], needed: bool) -> bool:
    """Compile or load the kernels of ``operation``, once. A failure raises if they are ``needed``, and else warns."""
    key = operation, device, dtype, variant
    if key not in _failures:
        try:
            with building():
                _load(*key)
        except Exception as failure:  # compilers and drivers fail in many ways, and all have the same remedy
            _failures[key] = failure
        else:
            _failures[key] = None
    error = _failures[key]
    if error is None:
        return True
    problem = f"sonograd could not build its {operation} kernel for {device} ({type(error).__name__}: {error})"
    if needed:
        raise RuntimeError(f"{problem}; the backends 'auto' and 'reference' work without it") from error
    if (device.type, repr(error)) not in _warned:  # once for each cause, however many operations it stops
        _warned.add((device.type, repr(error)))
        warnings.warn(f"{problem}; it uses plain PyTorch instead, which is slower", RuntimeWarning, stacklevel=2)
    return False


# torch.compile is to call this while tracing, not trace it. The public decorator would import the compiler.
is_loaded._dynamo_marked_constant = True  # type: ignore[attr-defined]
