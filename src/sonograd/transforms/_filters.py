"""Filters: convolution, emphasis, and a recursive filter that holds its coefficients."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sonograd._core.buffers import TableModule, to_array
from sonograd._core.checks import check_real, check_same_device, check_trainable, check_waveform
from sonograd._core.modes import can_read
from sonograd._core.precision import scalar, widest, widest_dtype
from sonograd.functional._convolution import check_mode, convolve, fftconvolve
from sonograd.functional._filters import continue_filter, deemphasis, lfilter, preemphasis
from sonograd.streaming._rules import Rule, State, frames, recurrent


class _Convolution(nn.Module):
    def __init__(self, mode: str = "full") -> None:
        super().__init__()
        check_mode(mode)
        self.mode = mode

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Convolve ``(..., n)`` with ``(..., m)``."""
        return convolve(x, y, self.mode)


class Convolve(_Convolution):
    """Convolve two signals along time; see :func:`sonograd.functional.convolve`.

    Args:
        mode: ``"full"``, ``"same"`` or ``"valid"``.

    Example:
        >>> Convolve("valid")(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([1.0, -1.0]))
        tensor([1., 2.])
    """


class FFTConvolve(_Convolution):
    """The same as :class:`Convolve`, which takes the FFT wherever that is faster.

    Example:
        >>> FFTConvolve("same")(torch.randn(4, 16000), torch.randn(1, 4000)).shape
        torch.Size([4, 16000])
    """

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Convolve ``(..., n)`` with ``(..., m)``."""
        return fftconvolve(x, y, self.mode)


class _Emphasis(nn.Module):
    def __init__(self, coeff: float = 0.97) -> None:
        super().__init__()
        check_trainable("coeff", coeff)
        self.coeff = coeff if isinstance(coeff, Tensor) else float(coeff)


class Preemphasis(_Emphasis):
    """Raise the treble: ``y[t] = x[t] - coeff * x[t - 1]``.

    Args:
        coeff: Usually just below 1. A parameter is trained.

    Example:
        >>> Preemphasis(0.75)(torch.ones(3))
        tensor([1.0000, 0.2500, 0.2500])
    """

    def forward(self, waveform: Tensor) -> Tensor:
        """Filter ``(..., time)``."""
        return preemphasis(waveform, self.coeff)

    def streaming_rule(self) -> Rule:
        """A sample reads the one before it."""
        return frames(2, 1, 1)


class Deemphasis(_Emphasis):
    """Undo :class:`Preemphasis`: ``y[t] = x[t] + coeff * y[t - 1]``.

    Args:
        coeff: Usually just below 1. A parameter is trained.
        clamp: Clip the result to [-1, 1]. A sample that is clipped gets no gradient.

    Example:
        >>> Deemphasis(0.5, clamp=False)(torch.ones(3))
        tensor([1.0000, 1.5000, 1.7500])
    """

    def __init__(self, coeff: float = 0.97, *, clamp: bool = True) -> None:
        super().__init__(coeff)
        self.clamp = clamp

    def forward(self, waveform: Tensor) -> Tensor:
        """Filter ``(..., time)``."""
        return deemphasis(waveform, self.coeff, self.clamp)

    def _step(self, chunk: Tensor, state: State) -> tuple[Tensor, State]:
        check_waveform("waveform", chunk)
        pole = scalar("coeff", self.coeff, chunk)
        one = torch.ones_like(pole)
        return continue_filter(chunk, torch.stack([one, 0 * one]), torch.stack([one, -pole]), self.clamp, state)

    def streaming_rule(self) -> Rule:
        """The filter's state is carried from chunk to chunk."""
        return recurrent(self._step)


_Coefficients: TypeAlias = Tensor | NDArray[Any] | Sequence[float] | Sequence[Sequence[float]]


class IIRFilter(TableModule):
    """The filter ``sum_k a[k] y[t - k] = sum_k b[k] x[t - k]``, starting from rest. It never clips.

    The coefficients are the buffers ``a_coeffs`` and ``b_coeffs``. They stay in float64 whatever the module is cast to,
    since rounding them moves the poles of a low cutoff. One that is given as a ``Parameter`` is trained, and is cast
    like any other. See :func:`sonograd.functional.lfilter` for gradients and for filters of high order.

    Args:
        a_coeffs: The denominator, ``(order + 1,)``, or ``(filter, order + 1)`` for ``(..., filter, time)``: a tensor,
            an array or a list. It comes first, unlike in SciPy.
        b_coeffs: The numerator, in the same shape.

    Example:
        >>> IIRFilter([1.0, -0.5], [2.0, 0.0])(torch.ones(3))
        tensor([2.0000, 3.0000, 3.5000])
    """

    a_coeffs: Tensor
    b_coeffs: Tensor
    _takes_casts, _tolerance = False, 0.0

    def __init__(self, a_coeffs: _Coefficients, b_coeffs: _Coefficients) -> None:
        super().__init__()
        for name, values in (("a_coeffs", a_coeffs), ("b_coeffs", b_coeffs)):
            if isinstance(values, nn.Parameter):
                self.register_parameter(name, values)
            else:
                self.register_buffer(name, _exact_copy(name, values))
        self._keep_as_designs()
        a = self.a_coeffs
        lfilter(a.new_empty(*a.shape[:-1], 0, dtype=torch.float32), a, self.b_coeffs)  # which checks them
        if can_read(a) and not a[..., 0].all():
            raise ValueError(f"a_coeffs must not begin with zero, but got {a.tolist()}")

    def extra_repr(self) -> str:
        """The order, for ``print(module)``."""
        return f"order={self.a_coeffs.shape[-1] - 1}"

    def forward(self, waveform: Tensor) -> Tensor:
        """Filter ``(..., time)``."""
        check_waveform("waveform", waveform)
        check_same_device("waveform", waveform, "a_coeffs", self.a_coeffs, held_by_module=True)
        # DistributedDataParallel rewrites buffers on every forward, which would spoil one that is saved for backward.
        return lfilter(waveform, self.a_coeffs.clone(), self.b_coeffs.clone(), clamp=False)

    def _step(self, chunk: Tensor, state: State) -> tuple[Tensor, State]:
        if not state:
            self(chunk[..., :0])  # which checks the chunk
        return continue_filter(chunk, widest(self.b_coeffs).clone(), widest(self.a_coeffs).clone(), False, state)

    def streaming_rule(self) -> Rule:
        """The filter's state is carried from chunk to chunk."""
        return recurrent(self._step)

    def _keep_as_designs(self) -> None:
        for name, values in list(self.named_buffers(recurse=False)):
            self._designs[name] = np.zeros(values.shape) if values.is_meta else to_array(values)
            self.register_buffer(name, values)  # which now takes it for a table

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_designs": {}, "_roundings": {}} | state)
        if "_designs" not in state:  # the first release kept none
            self._keep_as_designs()


def _exact_copy(name: str, values: _Coefficients) -> Tensor:
    if not isinstance(values, Tensor):
        array, device = np.array(values), torch.get_default_device()
        if array.dtype.kind not in "iuf":
            raise TypeError(f"{name} must hold real numbers, but got {values!r}")
        # On the meta device they would be lost before they are kept as a design.
        return torch.tensor(array, dtype=widest_dtype(device), device="cpu" if device.type == "meta" else device)
    check_real(name, values)
    return widest(values).clone()
