"""The inverse STFT on CUDA, by the kernels of the STFT."""

from torch import Tensor

from sonograd._core.framing import Framing
from sonograd._ops.istft import lay_out_sum
from sonograd._ops.stft.cuda import analyse, synthesise, units

__all__ = ["backward", "forward", "units"]


def forward(
    signal: Tensor, spectra: Tensor, window: Tensor, gain: Tensor, lengths: Tensor | None, framing: Framing
) -> None:
    """Fill in the signal."""
    synthesise(signal, spectra.mT, window, lengths, lay_out_sum(spectra.shape[-1], signal.shape[-1], framing), True)
    signal.mul_(gain)


def backward(
    gradient: Tensor,
    upstream: Tensor,
    spectra: Tensor,
    window: Tensor,
    gain: Tensor,
    lengths: Tensor | None,
    framing: Framing,
) -> None:
    """Fill in the gradient of the spectra."""
    layout = lay_out_sum(spectra.shape[-1], upstream.shape[-1], framing)
    analyse(gradient.mT, upstream * gain, window, lengths, layout, True)
