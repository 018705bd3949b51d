"""The operation of ``fir`` for a hop above 1, where it is a product of two matrices: the taps and the frames.

Frames that overlap are a view, which the reference must copy, and which autograd is slow to add up again. The CPU's
kernels do both a few frames at a time, within the cache.
"""

from typing import Any

from torch import Tensor

from sonograd._core import padded
from sonograd._core.framing import Framing, count_frames, unfold
from sonograd._core.precision import matmul
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Call, Job, fused

#: Of a frame or a hop. Dozens of either have to fit into the cache.
_MOST_SAMPLES = 2**12


def _job(call: Call) -> Job | None:
    signal, taps, framing = call
    n_frames = count_frames(signal.shape[-1], framing)
    fits = taps.shape[1] == framing.size and taps.numel() > 0 and max(framing.size, framing.hop) <= _MOST_SAMPLES
    is_plain = framing.mode == "constant" and framing.fill == 0 and taps.dtype == signal.dtype
    return Job(4 * signal.numel()) if fits and is_plain and n_frames > 0 else None


def _sample(draw: Draw) -> tuple[Any, ...]:
    n_bands, size, hop, edge = draw.one_of((5, 37, 3, 18), (24, 61, 64, -20), (1, 200, 16, 150))
    return draw.signal(128), draw.noise(n_bands, size), Framing(size, hop, edge, edge)


@fused(
    job=_job,
    shape=lambda call: (*call.signal.shape[:-1], len(call.taps), count_frames(call.signal.shape[-1], call.framing)),
    n_gradients=2,
    is_linear=True,
    devices=("cpu",),
    sample=_sample,
)
def strided_fir(signal: Tensor, taps: Tensor, framing: Framing) -> Tensor:
    """Filter ``(..., time)`` with ``(band, tap)`` into ``(..., band, frame)``. The signal must have a frame."""
    frames = unfold(padded.extend(signal, framing, None), framing.size, framing.hop).contiguous()
    return matmul(frames, taps.T).transpose(-1, -2).contiguous()
