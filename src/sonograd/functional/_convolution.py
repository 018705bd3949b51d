"""Convolution of two signals."""

import torch
from torch import Tensor

from sonograd._core.checks import (
    check_broadcast,
    check_choice,
    check_length,
    check_same_device,
    check_tensor,
    check_waveform,
)
from sonograd._core.framing import Framing
from sonograd._core.graphs import for_any_length, require_fixed
from sonograd._core.precision import cast, widen, widest_dtype
from sonograd._ops.fir import fir


def check_mode(mode: str) -> None:
    """Require a part of the convolution that has a name."""
    check_choice("mode", mode, ["full", "valid", "same"])


@for_any_length
def convolve(x: Tensor, y: Tensor, mode: str = "full") -> Tensor:
    """Convolve two signals along time: directly if one is short, and otherwise by the FFT.

    Either way the work is done in blocks a few times as long as the shorter signal. Gradients reach both. A NaN
    spoils its whole block.

    Args:
        x: Real, complex or int64 samples, ``(..., n)``. Integers are convolved in float64, and then rounded.
        y: Samples ``(..., m)``, with as many axes. The leading ones broadcast.
        mode: ``"full"`` gives all ``n + m - 1`` samples, ``"same"`` the ``n`` in the middle, and ``"valid"`` the
            ``abs(n - m) + 1`` where one signal lies wholly within the other.

    Returns:
        The convolution, in the wider of the two dtypes.

    Example:
        >>> convolve(torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, -1.0]))
        tensor([ 1.,  1.,  1., -3.])
    """
    check_mode(mode)
    for name, signal in (("x", x), ("y", y)):
        check_tensor(name, signal, 1, "(..., time)")
        if signal.dtype != torch.int64:  # which is what a list of Python's integers gives, and no kind of PCM
            check_waveform(name, signal, allow_complex=True)
        check_length(name, signal.shape[-1], 1)
    check_broadcast("x", list(x.shape[:-1]), "y", list(y.shape[:-1]))
    check_same_device("x", x, "y", y)

    n, m = x.shape[-1], y.shape[-1]
    length = n + m - 1 if mode == "full" else n if mode == "same" else abs(n - m) + 1
    dtype = torch.promote_types(x.dtype, y.dtype)
    longer, shorter = (x, y) if n >= m else (y, x)
    require_fixed("the shorter signal of a convolution", [shorter.shape[-1]])
    working = widest_dtype(x.device) if dtype == torch.int64 else dtype
    taps, start = widen(cast(shorter, working)).flip(-1).unsqueeze(-2), (n + m - 1 - length) // 2
    framing = Framing(taps.shape[-1], 1, taps.shape[-1] - 1 - start, start + length - longer.shape[-1], "constant", 0)
    result = fir(widen(cast(longer, working)), taps, None, framing).squeeze(-2)
    return cast(result.round() if dtype == torch.int64 else result, dtype).contiguous()


def fftconvolve(x: Tensor, y: Tensor, mode: str = "full") -> Tensor:
    """The same as :func:`convolve`, which takes the FFT wherever that is faster, except that integers give float32.

    Example:
        >>> fftconvolve(torch.randn(4, 16000), torch.randn(1, 4000), "same").shape
        torch.Size([4, 16000])
    """
    result = convolve(x, y, mode)
    return result.float() if result.dtype == torch.int64 else result
