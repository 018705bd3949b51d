"""Griffin-Lim's projection and its gradient on CUDA: one launch of ``kernel.cu`` for each."""

import torch
from torch import Tensor

from sonograd._core.framing import Framing
from sonograd._ops.griffin_lim import Iterations, run_backward, run_forward
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import parts_to_write, rows_of
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.fused import like_first
from sonograd._runtime.layout import lay_out


def units(dtype: torch.dtype, n_fft: int) -> list[Unit]:
    """The source for one size."""
    return [fft_unit("griffin_lim", n_fft)]


def _launch(name: str, signal: Tensor, magnitude: Tensor, window: Tensor, framing: Framing, *others: Tensor) -> Tensor:
    layout, n_rows = lay_out(signal.shape[-1], framing, len(window)), rows_of(signal, None)[0]
    result, n_parts = signal.new_zeros(signal.shape), parts_to_write(layout, n_rows, framing.size, len(window))
    arguments = n_parts, signal, magnitude, layout, window, len(window)
    launch(fft_unit("griffin_lim", framing.size), name, n_rows * n_parts, result, *others, *arguments)
    return result


def forward(
    result: Tensor,
    trail: Tensor | None,
    state: Tensor,
    magnitude: Tensor,
    window: Tensor,
    gain: Tensor,
    framing: Framing,
    iterations: Iterations,
) -> None:
    """Fill in the last state and the trail."""
    tables = magnitude.contiguous(), window, framing
    run_forward(lambda x: _launch("forward_kernel", x, *tables).mul_(gain), result, trail, state, iterations)


def backward(
    of_state: Tensor | None,
    of_magnitude: Tensor | None,
    of_window: None,
    of_gain: None,
    upstream: Tensor,
    trail: Tensor,
    state: Tensor,
    magnitude: Tensor,
    window: Tensor,
    gain: Tensor,
    framing: Framing,
    iterations: Iterations,
) -> None:
    """Fill in the gradients of the state and of the magnitude."""
    tables, share = (magnitude.contiguous(), window, framing), like_first(magnitude)

    def project_back(of_projection: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        return _launch("backward_kernel", signal, *tables, share, of_projection * gain), share

    run_backward(project_back, (of_state, of_magnitude), upstream, trail, iterations)
