"""Raising a signal's rate by a whole ratio and lowering it again, as anti-aliased activations do.

Beyond its ends, a row repeats its edge samples. With ``K`` taps ``h``, and the *lead* of each filter,

    up[m] = ratio * sum_n x[n] h[m + lead - ratio n],     lead = (K - ratio) // 2,
    down[n] = sum_m x[m] h[m + lead - ratio n],           lead = (K - 1) // 2.

So each has the form of the other's transpose, and the kernels need the same two sums in both directions.
"""

from typing import NamedTuple

from torch import Tensor, nn

from sonograd._core import padded
from sonograd._core.framing import as_rows, excerpt, pad
from sonograd._core.graphs import is_for_onnx
from sonograd._ops.resample import interpolate


class Geometry(NamedTuple):
    """Where the taps of the two filters fall."""

    ratio: int
    taps: int
    up_lead: int
    down_lead: int
    #: Neither filter reaches further than this, in samples at the lower rate.
    margin: int


def geometry(ratio: int, taps: int) -> Geometry:
    """The geometry of two filters that each have ``taps``, which are at least as many as the ``ratio``."""
    return Geometry(ratio, taps, (taps - ratio) // 2, (taps - 1) // 2, (taps // 2 + ratio - 1) // ratio)


def count_reach(ratio: int, up_taps: int, down_taps: int) -> tuple[int, int]:
    """How many inputs before an output, and after it, the two filters reach together."""
    up, down = geometry(ratio, up_taps), geometry(ratio, down_taps)
    before, after = down.down_lead + up.taps - 1 - up.up_lead, down.taps - 1 - down.down_lead + up.up_lead
    return before // ratio, after // ratio


def _as_convolution(x: Tensor, kernel: Tensor, n_in: int) -> Tensor:
    """``_resample`` in a few steps, since a vocoder has a hundred activations to export."""
    n_channels, (n_out, size) = int(x.shape[-2]), map(int, kernel.shape)
    extended = nn.functional.pad(x, [size // 2 - 1, size // 2], "replicate")
    weights = kernel.repeat(n_channels, 1).reshape(n_channels * n_out, 1, size)  # the tracer needs to see this shape
    phases = nn.functional.conv1d(extended, weights, stride=n_in, groups=n_channels)
    return phases if n_out == 1 else phases.reshape(x.shape[0], n_channels, n_out, -1).transpose(2, 3).flatten(2)


def _resample(x: Tensor, kernel: Tensor, n_in: int, n_out: int, margin: int, lengths: Tensor | None) -> Tensor:
    """``interpolate`` for rows that are extended by ``margin`` periods of ``n_in`` samples."""
    if is_for_onnx() and x.dim() == 3 and lengths is None:
        return _as_convolution(x, kernel, n_in)
    length = (x.shape[-1] * n_out + n_in - 1) // n_in
    rows = as_rows(padded.pad(x, margin * n_in, margin * n_in, "replicate", lengths))
    outputs = excerpt(interpolate(rows, kernel, n_in, n_out, length + 2 * margin * n_out), margin * n_out, length)
    outputs = outputs.reshape([*x.shape[:-1], length])
    return outputs if lengths is None else padded.keep(outputs, padded.resampled_lengths(lengths, n_in, n_out))


def upsample(x: Tensor, taps: Tensor, ratio: int, lengths: Tensor | None) -> Tensor:
    """From ``(..., time)`` to ``(..., ratio * time)``."""
    _, size, lead, _, margin = geometry(ratio, int(taps.shape[0]))
    half = (margin + 1) * ratio
    phases = pad(ratio * taps, half - lead, half + lead - size, "constant").view(-1, ratio).flip(0).T
    return _resample(x, phases, 1, ratio, margin, lengths)


def downsample(x: Tensor, taps: Tensor, ratio: int, lengths: Tensor | None) -> Tensor:
    """From ``(..., time)`` to ``(..., ceil(time / ratio))``."""
    _, _, _, lead, margin = geometry(ratio, int(taps.shape[0]))
    return _resample(x, excerpt(taps, 0, 2 * lead + 2)[None], ratio, 1, margin, lengths)
