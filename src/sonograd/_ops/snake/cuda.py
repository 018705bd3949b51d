"""Snake on CUDA: one launch of ``kernel.cu`` each way, and a small sum for the gradient of each parameter."""

import math
from functools import cache

import torch
from torch import Tensor

from sonograd._ops.snake import DIVISOR_OFFSET, LEAST_FREQUENCY, geometry_of
from sonograd._ops.snake.oversampling import Geometry, geometry
from sonograd._runtime import sine
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.source import SAMPLE_TYPES, THREADS_PER_BLOCK, Unit, plain_unit
from sonograd._runtime.fused import Call

#: A warp takes the places of a tile and its margins in two rounds, with a run for each thread.
_WARP, _RUN, _SPAN = 32, 4, 256

_REALS = {
    "LEAST_FREQUENCY": [LEAST_FREQUENCY],
    "DIVISOR_OFFSET": [DIVISOR_OFFSET],
    "LARGEST_ANGLE": [sine.LARGEST_ANGLE],
    "PI_PARTS": list(sine.PI_PARTS),
    "SINE": list(sine.SINE),
    "COSINE": list(sine.COSINE),
}


def _tile_size(filters: Geometry) -> int:
    return (_SPAN - 2 * filters.margin) // _RUN * _RUN


@cache
def _unit(dtype: torch.dtype, filters: Geometry) -> Unit:
    sizes = filters._asdict() | {"warp": _WARP, "run": _RUN, "span": _SPAN, "tile": _tile_size(filters)}
    preamble = [
        *(f"constexpr int {name.upper()} = {size};" for name, size in sizes.items()),
        *(f"#define {name} {', '.join(f'{value}f' for value in values)}" for name, values in _REALS.items()),
        f"using Sample = {SAMPLE_TYPES[dtype]};",
    ]
    return plain_unit("snake", "\n".join(preamble), "_runtime/cuda/samples.cuh", "_runtime/cuda/sine.cuh")


def units(dtype: torch.dtype, ratio: int, taps: int) -> list[Unit]:
    """The source for one dtype and one size of filter."""
    return [_unit(dtype, geometry(ratio, taps))]


def _count_tiles(call: Call) -> int:
    count: int = -(-call.x.shape[-1] // _tile_size(geometry_of(call)))
    return count


def _launch(name: str, call: Call, result: Tensor, *tensors: Tensor | None) -> None:
    x, alpha, beta, log_scale, up, down, _, lengths = call
    n_rows, n_tiles = math.prod(x.shape[:-1]), _count_tiles(call)
    shape = x.shape[-1], n_tiles, n_rows, len(alpha), n_rows // len(x), log_scale
    n_blocks = -(-n_rows * n_tiles // (THREADS_PER_BLOCK // _WARP))
    launch(
        _unit(x.dtype, geometry_of(call)), name, n_blocks, result, *tensors, x, alpha, beta, up, down, lengths, shape
    )


def forward(call: Call, result: Tensor) -> None:
    """Fill in the activation."""
    _launch("forward_kernel", call, result)


def backward(call: Call, upstream: Tensor, of_x: Tensor | None, *of_parameters: Tensor | None) -> None:
    """Fill in the gradients."""
    shares = call.alpha.new_empty(2, math.prod(call.x.shape[:-2]), len(call.alpha), _count_tiles(call))
    _launch("backward_kernel", call, shares, of_x, upstream)
    for of_parameter, own_shares in zip(of_parameters, shares, strict=True):
        if of_parameter is not None:
            torch.sum(own_shares, (0, 2), out=of_parameter)
