"""FIR filters on CUDA: one launch of ``kernel.cu`` in each direction."""

from functools import partial

import torch
from torch import Tensor

from sonograd._ops.fir import Filtering, filtering_of, taps_of_rows
from sonograd._ops.fir.gradients import fill_gradients
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.source import THREADS_PER_BLOCK, Unit, plain_unit
from sonograd._runtime.fused import Call

#: The outputs of a thread. At this stride, the 16-byte loads of neighbouring threads fall into different banks.
_RUN = 12
_UNIT = plain_unit("fir", f"constexpr int RUN = {_RUN};")


def units(dtype: torch.dtype) -> list[Unit]:
    """The source, which serves every number of taps."""
    return [_UNIT]


def _run(call: Call, filtering: Filtering, inputs: Tensor, outputs: Tensor) -> None:
    taps, length = taps_of_rows(call), call.signal.shape[-1]
    n_rows, n_tiles = call.signal.numel() // length, -(-filtering.out_length // (THREADS_PER_BLOCK * _RUN))
    item_rows = 1 if call.lengths is None else n_rows // len(call.lengths)
    n_blocks = n_rows * n_tiles * filtering.n_out
    launch(_UNIT, "filter_kernel", n_blocks, outputs, inputs, taps, len(taps), call.lengths, item_rows, filtering)


def forward(call: Call, outputs: Tensor) -> None:
    """Fill in the outputs."""
    _run(call, filtering_of(call, False), call.signal, outputs)


backward = partial(fill_gradients, _run)
