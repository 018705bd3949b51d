"""The backward pass around a device's kernel. What that leaves is a few calls of plain PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.convolution import next_power_of_2
from sonograd._core.framing import fit_length
from sonograd._ops.fir import Filtering, filtering_of, taps_of_rows
from sonograd._runtime.fused import Call


def _add_edges(call: Call, upstream: Tensor, gradient: Tensor) -> None:
    """A sample that is repeated also gets the gradient of its copies.

    The first is under the taps up to ``k`` of output ``left - 1 - k``, and the last under those from ``k`` on of output
    ``length + left - k``.
    """
    taps, rows = taps_of_rows(call), gradient.view(-1, gradient.shape[-1])
    if call.lengths is None:
        ends = torch.full([1, 1], rows.shape[1], device=rows.device)
    else:
        ends = padded.row_lengths(gradient, call.lengths)[:, None]
    steps, upstream = torch.arange(taps.shape[2], device=rows.device), upstream.reshape(len(rows), -1, rows.shape[1])
    sides = (
        (0 * ends, call.framing.left - 1 - steps, taps.cumsum(2)),
        (
            (ends - 1).clamp_min(0),
            ends + call.framing.left - steps,
            taps.flip(2).cumsum(2).flip(2),
        ),
    )
    for edge, outputs, weights in sides:
        values = upstream.gather(2, outputs.clamp(0, rows.shape[1] - 1)[..., None, :].expand(*upstream.shape[:2], -1))
        shares = torch.where(((outputs >= 0) & (outputs < ends))[:, None], values * weights, 0.0).sum((1, 2))
        edge = edge.expand(len(rows), 1)
        rows.scatter_(1, edge, rows.gather(1, edge) + shares[:, None])


def _of_taps(call: Call, upstream: Tensor) -> Tensor:
    """``sum_t upstream[band, t] * x[t + k - left]``. The blocks of outputs are added up as spectra."""
    signal, taps, lengths, framing = call
    reach, length = framing.size - 1, upstream.shape[-1]
    n_fft = next_power_of_2(reach + min(max(3 * reach, 256), length))
    hop = n_fft - reach
    n_blocks = -(-length // hop)
    inputs = fit_length(padded.extend(signal, framing, lengths), n_blocks * hop + reach).unfold(-1, n_fft, hop)
    outputs = fit_length(padded.keep(upstream, lengths), n_blocks * hop).unflatten(-1, (n_blocks, hop))
    # Inside an operator, a lazy conj() is lost if a dispatch mode is watching.
    spectra = torch.fft.rfft(outputs, n_fft).conj_physical_().mul_(torch.fft.rfft(inputs)[..., None, :, :]).sum(-2)
    lags: Tensor = torch.fft.irfft(spectra.sum_to_size(*taps.shape[:-1], spectra.shape[-1]), n_fft)
    return lags[..., : reach + 1]


def fill_gradients(
    run: Callable[[Call, Filtering, Tensor, Tensor], None],
    call: Call,
    upstream: Tensor,
    of_signal: Tensor | None,
    of_taps: Tensor | None,
) -> None:
    """``run(call, filtering, inputs, outputs)`` is the device's kernel."""
    if of_signal is not None:
        run(call, filtering_of(call, True), upstream, of_signal)
        if call.framing.mode == "replicate":
            _add_edges(call, upstream, of_signal)
    if of_taps is not None:
        of_taps.copy_(_of_taps(call, upstream))
