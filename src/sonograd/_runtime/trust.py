"""Whether a kernel may be used: it must build and, on a GPU, agree with the reference on a small call."""

import re
import warnings

import torch

from sonograd._runtime import backend

#: What is wrong with each kernel that has been asked for, or ``None``. An exception would keep its frames alive, and
#: with them the caller's tensors.
_faults: dict[tuple[str, torch.device, torch.dtype, tuple[int, ...]], str | None] = {}
_warned: set[tuple[str, str]] = set()

_CAPTURING = (
    "it must be checked on its first use, which cannot be captured; make the call once before capturing a graph"
)


def describe(failure: Exception) -> str:
    """Why a kernel failed, with the cure if there is one."""
    cause = f"{type(failure).__name__}: {failure}"
    if isinstance(failure, ModuleNotFoundError) and failure.name in ("cuda", "cuda.bindings"):
        major = str(torch.version.cuda).partition(".")[0]
        return f'{cause}; install it with pip install "sonograd[cuda]" "cuda-bindings=={major}.*"'
    return cause


def _is_capturing(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def _find_fault(operation: str, device: torch.device, dtype: torch.dtype, variant: tuple[int, ...]) -> str | None:
    """Try the kernel, and remember the verdict unless a later try might give another."""
    from sonograd._runtime import trial  # which imports the operations' decorator, as that imports this

    if _is_capturing(device):
        return _CAPTURING
    fault = None
    try:
        module = backend.load(operation, device, dtype, variant)
        if backend.is_cuda_source(module) and not (verdict := trial.run(operation, device, dtype, variant)).agrees:
            fault = (
                f"{operation} differs from plain PyTorch on a small call. The error is {verdict.error:.1e} for {dtype} "
                f"and the variant {variant}; please report this, with what `sonograd doctor` prints"
            )
    except Exception as failure:  # compilers and drivers fail in many ways, and all have the same remedy
        fault = describe(failure)
        if isinstance(failure, MemoryError) or re.search("out.of.memory|can't allocate|can't start", fault, re.I):
            return fault
    _faults[operation, device, dtype, variant] = fault
    return fault


def is_trusted(
    operation: str, device: torch.device, dtype: torch.dtype, variant: tuple[int, ...], needed: bool
) -> bool:
    """Build and check the kernels of ``operation``, once. A fault raises if they are ``needed``, and else warns."""
    key = operation, device, dtype, variant
    fault = _faults[key] if key in _faults else _find_fault(*key)
    if fault is None:
        return True
    problem = f"sonograd cannot use its {operation} kernel on {device} ({fault})"
    if needed:
        raise RuntimeError(f"{problem}; the backends 'auto' and 'reference' work without it")
    cause = device.type, fault.partition(". ")[0]  # what follows may be figures that change, such as free memory
    if cause not in _warned:  # once for each cause, however many operations it stops
        _warned.add(cause)
        warnings.warn(f"{problem}; it uses plain PyTorch instead, which is slower", RuntimeWarning, stacklevel=2)
    return False


# torch.compile is to call this while tracing, not trace it. The public decorator would import the compiler.
is_trusted._dynamo_marked_constant = True  # type: ignore[attr-defined]
