"""The inverse STFT on CUDA, by the kernels of the STFT."""

from torch import Tensor

from sonograd._ops.istft import lay_out_sum
from sonograd._ops.stft.cuda import analyse, synthesise, units
from sonograd._runtime.fused import Call

__all__ = ["backward", "forward", "units"]


def forward(call: Call, signal: Tensor) -> None:
    """Fill in the signal."""
    synthesise(signal, call.spectra.mT, call.window, call.lengths, lay_out_sum(call), True)
    signal.mul_(call.gain)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the spectra."""
    analyse(gradient.mT, upstream * call.gain, call.window, call.lengths, lay_out_sum(call), True)
