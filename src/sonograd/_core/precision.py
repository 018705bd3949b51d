"""The precision policy: arithmetic is float32 or wider, whatever the input's dtype and autocast say."""

import numpy as np
import torch
from torch import Tensor

from sonograd._core.checks import check_finite, check_operand_device, check_real
from sonograd._core.graphs import is_for_onnx


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """The real dtype in which values of ``dtype`` are processed."""
    return torch.float64 if dtype == torch.float64 or dtype == torch.complex128 else torch.float32


def widest_dtype(device: torch.device) -> torch.dtype:
    """The dtype for long sums and for designs: float64, on a device that has it."""
    return torch.float32 if device.type == "mps" else torch.float64


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """``x.to(dtype)``, which takes microseconds even where there is nothing to do."""
    return x if x.dtype == dtype else x.to(dtype)


def widen(x: Tensor) -> Tensor:
    """``x`` in its working precision. Complex values stay complex."""
    if x.dtype in (torch.float32, torch.float64, torch.complex64, torch.complex128):
        return x
    return x.to(torch.complex64 if x.is_complex() else torch.float32)


def widest(x: Tensor) -> Tensor:
    """``x`` in the widest precision of its device. Complex values stay complex."""
    dtype = widest_dtype(x.device)
    if x.is_complex():
        return x.to(torch.complex128 if dtype == torch.float64 else torch.complex64)
    return cast(x, dtype)


def restore(result: Tensor, source: Tensor) -> Tensor:
    """A waveform in the precision of the ``source`` that it was computed from."""
    if source.is_complex():
        return cast(result, torch.float16 if source.element_size() == 4 else working_dtype(source.dtype))
    return cast(result, source.dtype)


def restore_clipped(result: Tensor, source: Tensor, clamp: bool = True) -> Tensor:
    """The same, and clipped to [-1, 1] if ``clamp`` is set."""
    return restore(result.clamp(-1, 1) if clamp else result, source)


def scalar(name: str, value: float, waveform: Tensor, limit: str = "factor") -> Tensor:
    """A setting as a tensor of the widest dtype beside ``waveform``. In eager mode it may be a tensor that trains."""
    dtype = widest_dtype(waveform.device)
    if not isinstance(value, Tensor):
        if not torch.jit.is_scripting():
            value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        check_finite(name, value, limit)
        return waveform.new_full([], float(value), dtype=dtype)
    check_real(name, value)
    if value.numel() != 1:
        raise ValueError(f"{name} must be a single value, but got the shape {list(value.shape)}")
    check_operand_device("waveform", waveform, name, value)
    return waveform.new_zeros([], dtype=dtype) + value.reshape([]).to(dtype)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A matrix product that autocast leaves alone."""
    if torch.jit.is_scripting():
        # A script can neither switch autocast off nor safely ask about it, but float64 is never cast.
        product = a @ b
        return product if product.dtype == a.dtype else (a.double() @ b.double()).to(a.dtype)
    if is_for_onnx() and not torch.jit.is_tracing() and a.dim() > 2 and b.dim() == 2:
        # Left to itself the exporter may broadcast `b`, and then takes an example's batch of 1 for a constant.
        return matmul(a.flatten(0, -2), b).reshape(*a.shape[:-1], b.shape[1])
    if not a.is_meta and torch.is_autocast_enabled(a.device.type):
        with torch.autocast(a.device.type, enabled=False):
            return a @ b
    return a @ b
