"""The user's choice between kernels and plain PyTorch, and where each device's kernels are found."""

import importlib
import os
import threading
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
_importing_process = os.getpid()


@contextmanager
def backend(name: Literal["auto", "kernel", "reference"]) -> Iterator[None]:
    """Choose how operations are computed in this thread, for the length of a ``with`` block.

    Outside any block, the environment variable ``SONOGRAD_BACKEND`` decides; it is read on import. A backward pass
    follows the route of its forward pass. Activation checkpointing repeats the forward pass later, and perhaps on
    another thread, so there the block belongs inside the checkpointed function.

    Args:
        name: ``"auto"`` uses a fused kernel for large inputs, and warns once and does without if the kernel cannot
            be built or, on a GPU, fails the check on its first use. ``"kernel"`` uses one at any size wherever one
            supports the call, and raises in those cases. ``"reference"`` uses plain PyTorch throughout.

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


def is_cuda_source(module: ModuleType) -> bool:
    """Whether one of those modules launches CUDA kernels."""
    return hasattr(module, "units")


def load(operation: str, device: torch.device, dtype: torch.dtype, variant: tuple[int, ...]) -> ModuleType:
    """The same module, with its kernels compiled or read from the cache."""
    with building():
        module = kernels(operation, device)
        if is_cuda_source(module):
            from sonograd._runtime.cuda.launch import program

            for unit in module.units(dtype, *variant):
                program(unit, device)
        else:
            from sonograd._runtime.cpu.compile import compile_all

            compile_all(module, dtype)
    return module
