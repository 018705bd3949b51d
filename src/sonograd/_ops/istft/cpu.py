"""The inverse STFT on the CPU, by the kernels of the STFT."""

from torch import Tensor

from sonograd._core.framing import Framing
from sonograd._ops.istft import lay_out_sum
from sonograd._ops.stft.cpu import analysis_kernel, run, synthesis_kernel
from sonograd._runtime.cpu.compile import flat
from sonograd._runtime.cpu.fft import tables
from sonograd._runtime.cpu.frames import Frames, for_rows


def _frames(signal: Tensor, n_frames: int, window: Tensor, lengths: Tensor | None, framing: Framing) -> Frames:
    layout = lay_out_sum(n_frames, signal.shape[-1], framing)
    ends, counts = for_rows(None, layout.length, signal), for_rows(lengths, n_frames, signal)
    return Frames(layout, ends, counts, flat(window), tables(framing.size))


def forward(
    signal: Tensor, spectra: Tensor, window: Tensor, gain: Tensor, lengths: Tensor | None, framing: Framing
) -> None:
    """Fill in the signal."""
    run(synthesis_kernel, spectra.mT, signal, _frames(signal, spectra.shape[-1], window, lengths, framing), True)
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
    frames = _frames(upstream, spectra.shape[-1], window, lengths, framing)
    run(analysis_kernel, gradient.mT, upstream * gain, frames, True)
