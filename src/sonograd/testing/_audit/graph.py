"""Reading autograd's graph, and driving a backward pass through it."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.autograd.graph import Node


def nodes_behind(tensors: Iterable[Tensor]) -> Iterator[Node]:
    """Each node that a backward pass from ``tensors`` would visit."""
    pending, seen = [x.grad_fn for x in tensors], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending.extend(earlier for earlier, _ in node.next_functions)
            yield node


def leaves_behind(*tensors: Tensor) -> dict[int, Tensor]:
    """The tensors, by their ``id``, whose ``.grad`` a backward pass from ``tensors`` would fill."""
    leaves = [node.variable for node in nodes_behind(tensors) if hasattr(node, "variable")]
    return {id(x): x for x in (*leaves, *tensors) if x.is_leaf and x.requires_grad}


def gradients_of(outputs: list[Tensor], upstream: list[Tensor]) -> dict[int, Tensor]:
    """The gradient of each leaf that gets one, by its ``id``. No ``.grad`` is left changed."""
    leaves = leaves_behind(*outputs)
    before = {key: x.grad for key, x in leaves.items()}
    try:
        for x in leaves.values():
            x.grad = None
        torch.autograd.backward(outputs, upstream)  # as in training: reentrant checkpoints refuse autograd.grad
        return {key: x.grad.to_dense() for key, x in leaves.items() if x.grad is not None}
    finally:
        for key, x in leaves.items():
            x.grad = before[key]


def noise_like(x: Tensor, seed: int) -> Tensor:
    """Gaussian noise that leaves the global generators alone."""
    generator = torch.Generator().manual_seed(0x50_0000 + seed)  # a small seed may be the one that made the input
    return torch.randn(x.shape, dtype=x.dtype, device="cpu", generator=generator).to(x.device)


def finite(x: Tensor) -> Tensor:
    """``x`` with zeros for its infinities, such as a mask leaves."""
    return x.masked_fill(x.isinf(), 0)


def peak(x: Tensor) -> float:
    """The largest magnitude that is not infinite, or one for zeros."""
    return float(finite(x.detach()).abs().max()) or 1.0


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The terms of the real inner product, under which a gradient is the direction of steepest ascent."""
    return (a.conj() * b).real if a.is_complex() else a * b


def same(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors are equal, with NaN equal to NaN."""
    return a.shape == b.shape and a.dtype == b.dtype and bool(((a == b) | ((a != a) & (b != b))).all())
