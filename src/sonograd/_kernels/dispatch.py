"""Choosing between a reference and a faster route. The private PyTorch names that this needs are all here."""

import importlib
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sonograd._core.checks import check_choice
from sonograd._core.graphs import constant, is_exported

_BACKENDS = ["auto", "kernel", "reference"]
_DEFAULT_BACKEND = os.environ.get("SONOGRAD_BACKEND") or "auto"

#: Under "auto", fewer samples than this stay on the reference, so that a one-off call never waits for a compiler.
_LEAST_SAMPLES = 2**15

_CAN_SEE_TRANSFORMS = (
    hasattr(torch._C, "_are_functorch_transforms_active")
    and hasattr(getattr(torch._C, "_functorch", None), "is_legacy_batchedtensor")
    and hasattr(forward_ad, "_current_level")
)

#: The namespace ``torch.ops.sonograd``. As operators, kernels are visible to the compiler and the profiler.
LIBRARY = torch.library.Library("sonograd", "DEF")


class _Choice(threading.local):
    def __init__(self) -> None:
        self.backend = _DEFAULT_BACKEND


_choice = _Choice()
_failures: dict[tuple[str, str, tuple[int, ...]], Exception | None] = {}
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


def _is_recording() -> bool:
    """Whether this call goes into a graph that must run without sonograd, or that cannot be told."""
    return not _CAN_SEE_TRANSFORMS or torch.jit.is_tracing() or is_exported()


def _is_plain_autograd() -> bool:
    """Whether nothing but reverse-mode autograd, and perhaps ``torch.compile``, is looking at this call."""
    return not _is_recording() and not torch._C._are_functorch_transforms_active() and forward_ad._current_level < 0


def _is_ordinary(x: Tensor) -> bool:
    return type(x) in (Tensor, torch.nn.Parameter)


def may_leave_reference(*tensors: Tensor) -> bool:
    """Whether a hand-written forward and backward pass may stand in for the reference on these tensors."""
    return current_backend() != "reference" and _is_plain_autograd() and all(_is_ordinary(x) for x in tensors)


def can_read(x: Tensor) -> bool:
    """Whether Python may look at the values of ``x``, as it may in plain eager mode and in a script."""
    if torch.jit.is_scripting():
        return not x.is_meta
    if _is_recording() or torch.compiler.is_compiling() or x.is_meta or not _is_ordinary(x):
        return False
    return not torch._C._are_functorch_transforms_active()


def needs_gradient(*tensors: Tensor) -> bool:
    """Whether autograd would record an operation on these tensors."""
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def is_constant(x: Tensor) -> bool:
    """Whether ``x`` is neither differentiated nor batched, so that an operator that can do neither may take it."""
    if _is_recording() or not _is_ordinary(x) or needs_gradient(x):
        return False
    if _is_plain_autograd():
        return True
    if torch.compiler.is_compiling():
        return False
    return torch.func.debug_unwrap(x) is x and forward_ad.unpack_dual(x).tangent is None


def is_plain(module: Any, kind: type[torch.nn.Module]) -> bool:
    """Whether calling ``module`` would do no more than ``kind`` does, so that a kernel may take its place."""
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    return type(module).forward is kind.forward and "forward" not in module.__dict__ and not any(hooks)


def version(x: Tensor) -> int | None:
    """A count of the writes to ``x``, if PyTorch keeps one."""
    return None if x.is_inference() else getattr(x, "_version", None)


def savable(x: Tensor) -> Tensor:
    """``x``, or a copy if it was made in inference mode and so could not be kept for a backward pass."""
    return x.clone() if torch.is_grad_enabled() and not torch.compiler.is_compiling() and x.is_inference() else x


def backward_needs_reference(upstream: Tensor) -> bool:
    """Whether the backward pass that brings ``upstream`` is itself being differentiated or batched."""
    if torch.is_grad_enabled() or not _is_plain_autograd():
        return True
    # is_grads_batched=True, and with it a vectorised Jacobian, uses an older vmap than torch.func does.
    return not torch.compiler.is_compiling() and torch._C._functorch.is_legacy_batchedtensor(upstream)


def differentiate(reference: Callable[..., Tensor], inputs: Sequence[Tensor], upstream: Tensor) -> list[Tensor]:
    """Run ``reference(*inputs)`` again and return its gradients, which are differentiable if autograd is on.

    An input that requires no gradient gets zeros.
    """
    with torch.enable_grad():
        # Through an alias, an input that was computed from another, or is another, is not counted twice.
        aliases = [x.view_as(x) for x in inputs]
        output = reference(*aliases)
    wanted = [alias for alias in aliases if alias.requires_grad]
    gradients = iter(torch.autograd.grad(output, wanted, upstream, create_graph=torch.is_grad_enabled()))
    return [next(gradients) if alias.requires_grad else torch.zeros_like(alias) for alias in aliases]


def shape_of_first(first: Tensor, *others: Any) -> Tensor:
    """The shape rule of an operator whose result is as large as its first argument."""
    return first.new_empty(first.shape)


def shape_of_gradient(upstream: Tensor, signal: Tensor, *others: Any) -> Tensor:
    """The shape rule of an operator that returns the gradient of ``signal``."""
    return shape_of_first(signal)


def define(operation: str, schema: str, shape: Callable[..., Any]) -> None:
    """Add an operator that calls its namesake among the kernels of ``operation``, on contiguous tensors.

    ``shape`` takes the same arguments, and tells the compiler what the result looks like. Pass a setting
    through ``float()`` before it enters an autograd Function: a symbol that the compiler first meets inside one is lost
    to the rest of the graph.
    """
    operator = schema.partition("(")[0]

    def compute(*arguments: Any) -> Any:
        kernel = getattr(kernels(operation, arguments[0].device), operator)
        return kernel(*(x.contiguous() if isinstance(x, Tensor) else x for x in arguments))

    LIBRARY.define(schema)
    LIBRARY.impl(operator, compute, "CPU")
    LIBRARY.impl(operator, compute, "CUDA")
    LIBRARY.impl(operator, shape, "Meta")


def has_kernels(device: torch.device) -> bool:
    """Whether kernels are written for this kind of device. ROCm calls itself CUDA, but has no NVRTC."""
    return device.type == "cpu" or (device.type == "cuda" and torch.version.hip is None)


def is_forked() -> bool:
    """Whether this process is a fork of the one that imported sonograd."""
    return os.getpid() != _importing_process


def kernels(operation: str, device: torch.device) -> ModuleType:
    """The module that holds the kernels of ``operation`` for ``device``."""
    return importlib.import_module(f"sonograd._kernels.{operation}.{device.type}")


def _load_failure(operation: str, device: torch.device, sizes: tuple[int, ...]) -> Exception | None:
    """Compile or load the kernels of ``operation`` for these sizes, once, and return what prevented it."""
    key = (operation, str(device), sizes)
    if key not in _failures:
        try:
            kernels(operation, device).prepare(device, sizes)
        except Exception as error:  # compilers and drivers fail in many ways, and all have the same remedy
            _failures[key] = error
        else:
            _failures[key] = None
    return _failures[key]


def _is_loaded(operation: str, device: torch.device, sizes: tuple[int, ...], required: bool) -> bool:
    error = _load_failure(operation, device, sizes)
    if error is None:
        return True
    problem = f"sonograd could not build its {operation} kernel for {device} ({type(error).__name__}: {error})"
    if required:
        raise RuntimeError(f"{problem}; the backends 'auto' and 'reference' work without it") from error
    if (operation, device.type) not in _warned:
        _warned.add((operation, device.type))
        warnings.warn(f"{problem}; it uses plain PyTorch instead, which is slower", RuntimeWarning, stacklevel=2)
    return False


# torch.compile is to call this while tracing, not trace it. The public decorator would import the compiler.
_is_loaded._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_large(work: int) -> bool:
    """Whether a call that is worth this many samples is to leave the reference."""
    return current_backend() == "kernel" or work >= _LEAST_SAMPLES


def use_kernel(
    operation: str, sizes: tuple[int, ...], signal: Tensor, *others: Tensor, work: int | None = None, wide: bool = False
) -> bool:
    """Whether to run the kernel of ``operation``, given that it supports the settings.

    Args:
        operation: The name of its folder.
        sizes: What it is compiled for, such as sizes of FFT.
        signal: Its main input, which must be float32, or float64 if the kernel is ``wide``.
        others: Its other floating inputs.
        work: The number of samples that the call is worth, if the reference's time does not follow that of the signal.
        wide: Whether the kernel takes float64 too.
    """
    takes_dtype = signal.dtype == torch.float32 or (wide and signal.dtype == torch.float64)
    if not (has_kernels(signal.device) and takes_dtype and may_leave_reference(signal, *others)) or signal.numel() == 0:
        return False
    if not is_large(signal.numel() if work is None else work):
        return False
    return _is_loaded(operation, signal.device, tuple(constant(n) for n in sizes), current_backend() == "kernel")


def use_cpu_kernel(operation: str, signal: Tensor, *others: Tensor, work: int | None = None) -> bool:
    """The same for a kernel that only the CPU has. It is compiled for one size: that of a float, in bytes."""
    return signal.is_cpu and use_kernel(operation, (signal.element_size(),), signal, *others, work=work, wide=True)
