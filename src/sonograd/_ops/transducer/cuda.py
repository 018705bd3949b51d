"""The transducer loss on CUDA: two launches of ``kernel.cu`` for the value, and two more for the gradient."""

import math

import torch
from torch import Tensor

from sonograd._ops.transducer import never
from sonograd._runtime.cuda.launch import launch
from sonograd._runtime.cuda.source import SAMPLE_TYPES, THREADS_PER_BLOCK, Unit, plain_unit
from sonograd._runtime.fused import Call

#: The threads that share the classes of one node.
_NODE_THREADS = 32


def units(dtype: torch.dtype) -> list[Unit]:
    """The source for one dtype."""
    constants = f"constexpr int NODE_THREADS = {_NODE_THREADS}; constexpr double NEVER = {never()};"
    return [plain_unit("transducer", f"{constants} using Sample = {SAMPLE_TYPES[dtype]};", "_runtime/cuda/samples.cuh")]


def trail(call: Call) -> tuple[int, ...]:
    """A ``Node`` for each node of the lattice."""
    return *call.logits.shape[:3], 4


def _launch(name: str, call: Call, n_threads: int, *arguments: Tensor | float | None) -> None:
    logits, lattice = call
    common = lattice.n_frames.long(), lattice.n_labels.long(), (*logits.shape, lattice.softmax)
    launch(units(logits.dtype)[0], name, -(-n_threads // THREADS_PER_BLOCK), *arguments, *common)  # type: ignore[arg-type]


def forward(call: Call, costs: Tensor, nodes: Tensor | None) -> None:
    """Fill in the losses and the trail."""
    logits, shape, n_directions = call.logits, call.logits.shape[:3], 1 if nodes is None else 2
    edges, sums = (logits.new_empty(count, *shape, dtype=torch.float64) for count in (2, n_directions))
    _launch("edges_kernel", call, math.prod(shape) * _NODE_THREADS, edges, nodes, logits, call.lattice.classes)
    _launch("sums_kernel", call, n_directions * shape[0] * THREADS_PER_BLOCK, costs, sums, edges)
    if nodes is not None:
        _launch("flows_kernel", call, math.prod(shape), nodes, sums, edges)


def backward(call: Call, upstream: Tensor, nodes: Tensor, gradient: Tensor) -> None:
    """Fill in the gradient of the logits."""
    logits, lattice = call
    n_threads = math.prod(logits.shape[:3]) * _NODE_THREADS
    _launch("gradient_kernel", call, n_threads, gradient, upstream, nodes, logits, lattice.classes, lattice.clamp)
