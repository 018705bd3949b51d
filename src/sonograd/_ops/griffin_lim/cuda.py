"""Griffin-Lim's projection and its gradient on CUDA: one launch of ``kernel.cu`` for each."""

from functools import partial

import torch
from torch import Tensor

from sonograd._ops.griffin_lim import run_backward, run_forward
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.sharing import parts_to_write, rows_of
from sonograd._runtime.cuda.source import Unit, fft_unit
from sonograd._runtime.fused import Call, room_like
from sonograd._runtime.layout import lay_out


def units(dtype: torch.dtype, n_fft: int) -> list[Unit]:
    """The source for one size."""
    return [fft_unit("griffin_lim", n_fft)]


def _launch(name: str, call: Call, signal: Tensor, *others: Tensor) -> Tensor:
    n_fft, n_rows, size = call.framing.size, rows_of(signal, None)[0], len(call.window)
    layout, result = lay_out(signal.shape[-1], call.framing, size), room_like(signal)
    n_parts = parts_to_write(layout, n_rows, n_fft, size)
    arguments = n_parts, signal, call.magnitude, layout, call.window, size
    launch(fft_unit("griffin_lim", n_fft), name, n_rows * n_parts, result, *others, *arguments)
    return result


def _project(call: Call, signal: Tensor) -> Tensor:
    return _launch("forward_kernel", call, signal).mul_(call.gain)


def _project_back(call: Call, upstream: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
    of_magnitude = room_like(call.magnitude)
    return _launch("backward_kernel", call, signal, of_magnitude, upstream * call.gain), of_magnitude


forward, backward = partial(run_forward, _project), partial(run_backward, _project_back)
