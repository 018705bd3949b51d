"""The inverse STFT on the CPU, by the kernels of the STFT."""

from torch import Tensor

from sonograd._ops.istft import lay_out_sum
from sonograd._ops.stft.cpu import analysis_kernel, run, synthesis_kernel
from sonograd._runtime.cpu.compile import flat
from sonograd._runtime.cpu.fft import tables
from sonograd._runtime.cpu.frames import Frames, for_rows
from sonograd._runtime.fused import Call


def _frames(call: Call, signal: Tensor) -> Frames:
    layout = lay_out_sum(call)
    ends, counts = for_rows(None, layout.length, signal), for_rows(call.lengths, layout.n_frames, signal)
    return Frames(layout, ends, counts, flat(call.window), tables(call.framing.size))


def forward(call: Call, signal: Tensor) -> None:
    """Fill in the signal."""
    run(synthesis_kernel, call.spectra.mT, signal, _frames(call, signal), True)
    signal.mul_(call.gain)


def backward(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the spectra."""
    run(analysis_kernel, gradient.mT, upstream * call.gain, _frames(call, upstream), True)
