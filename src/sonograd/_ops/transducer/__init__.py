"""The transducer loss of Graves (2012): minus the log of the summed probability of all paths through a lattice.

At node ``(t, u)``, ``t`` frames are consumed and ``u`` labels emitted. A *blank* edge leads to ``(t + 1, u)``, and a
*label* edge to ``(t, u + 1)``. From the end of a padded item, one free path goes on to the far corner, so that every
item is summed between the same two nodes.

Autograd's way back makes several tensors as large as the logits, which are the largest in such a model. So in eager
mode the gradient is written out. That keeps only the flow through each edge, and makes one. The CUDA kernels do the
same, with no loop in Python.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonograd._core.framing import take
from sonograd._core.graphs import for_any_length
from sonograd._core.precision import widen, widest_dtype, working_dtype
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import Call, Job, Passes, fused


class Lattice(NamedTuple):
    """What the loss is given besides the logits."""

    #: The classes of the two edges that leave each node, blank first: ``(batch, 1, label + 1, 2)``.
    classes: Tensor
    #: Each item's own frames and labels, ``(batch, 1, 1)``.
    n_frames: Tensor
    n_labels: Tensor
    #: Whether the logits are yet to be normalised.
    softmax: bool
    #: If above zero, the largest gradient that an item's loss may give a logit.
    clamp: float


def never() -> float:
    """The weight of an edge that does not exist. Minus infinity would make the derivatives NaN."""
    return -1e30


def _steps(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, device=like.device)


def _is_inside(logits: Tensor, lattice: Lattice) -> Tensor:
    """Which of ``(batch, frame, label + 1)`` are not padding."""
    frames, labels = _steps(logits.shape[1], logits)[:, None], _steps(logits.shape[2], logits)
    return (frames < lattice.n_frames) & (labels <= lattice.n_labels)


def _places(logits: Tensor, lattice: Lattice) -> Tensor:
    """Where each edge's own logit lies in the flattened logits, ``(batch, frame, label + 1, 2)``."""
    nodes = _steps(logits.shape[0] * logits.shape[1] * logits.shape[2], logits).view_as(logits[..., :1])
    return nodes * logits.shape[3] + lattice.classes


def _edges(logits: Tensor, lattice: Lattice) -> tuple[Tensor, Tensor]:
    """The log weights of the blanks ``(batch, frame, label + 1)`` and of the labels ``(batch, frame + 1, label)``."""
    inside, wide = _is_inside(logits, lattice), widest_dtype(logits.device)
    places = _places(logits, lattice)
    weights = take(logits.flatten(), 0, places.flatten()).view_as(places).to(wide)
    if lattice.softmax:
        # Added to a huge peak in float32, the logarithm of the sum would be lost.
        peak = widen(logits.detach().amax(-1, keepdim=True)).nan_to_num()
        weights = weights - peak - (logits - peak).exp_().sum(-1, keepdim=True).log()
    weights = torch.where(inside[..., None], weights, never()).clamp_min(never())

    frames, labels = _steps(logits.shape[1], logits)[:, None], _steps(logits.shape[2], logits)
    blanks = torch.where((frames >= lattice.n_frames) & (labels == lattice.n_labels), 0.0, weights[..., 0])
    is_emitted = labels[:-1] < lattice.n_labels
    emissions = torch.where(is_emitted, weights[..., :-1, 1], never())
    return blanks, torch.cat([emissions, is_emitted.to(wide) * never()], 1)


def _diagonals(edges: Tensor, count: int) -> list[Tensor]:
    """Diagonal ``d`` holds the edges that leave the nodes ``(d - u, u)``."""
    lines = pad(edges.transpose(1, 2), [0, count + 1 - edges.shape[1]], value=never())
    # Lines that are read back one shorter than they were written are each delayed by one more step.
    return list(lines.flatten(1)[:, : edges.shape[2] * count].unflatten(1, [edges.shape[2], count]).unbind(2))


@for_any_length
def _log_sums(blanks: Tensor, emissions: Tensor) -> Tensor:
    """The log of the summed weight of the paths to each node, ``(batch, frame + 1, label + 1)``."""
    n_frames, n_labels = blanks.shape[1], emissions.shape[2]
    count = n_frames + n_labels
    sums = [pad(blanks.new_zeros([blanks.shape[0], 1]), [0, n_labels], value=never())]
    for blank, emission in zip(_diagonals(blanks, count), _diagonals(emissions, count)):  # noqa: B905 (TorchScript)
        by_label = pad(sums[-1][:, :-1] + emission, [1, 0], value=never())
        # The second derivative of logaddexp overflows where the two are far apart.
        sums.append(torch.stack([sums[-1] + blank, by_label]).logsumexp(0))
    lines = torch.unflatten(pad(torch.stack(sums, 2).flatten(1), [0, n_labels + 1]), 1, [n_labels + 1, count + 2])
    return lines[..., : n_frames + 1].transpose(1, 2)


def _costs(log_sums: Tensor, logits: Tensor) -> Tensor:
    total = log_sums[:, -1, -1]
    return torch.where(total < never() / 2, float("inf"), -total).to(working_dtype(logits.dtype))


def _costs_and_flows(logits: Tensor, lattice: Lattice) -> tuple[Tensor, Tensor]:
    """The losses, and the share of all paths that takes each edge, ``(batch, frame, label + 1, 2)``."""
    blanks, emissions = _edges(logits, lattice)
    before = _log_sums(blanks, emissions)
    after = _log_sums(blanks.flip(1, 2), emissions.flip(1, 2)).flip(1, 2) - before[:, -1:, -1:]
    by_blank = (before[:, :-1] + blanks + after[:, 1:]).exp()
    by_label = pad((before[..., :-1] + emissions + after[..., 1:])[:, :-1].exp(), [0, 1])
    costs = _costs(before, logits)
    flows = torch.where(costs.isinf()[:, None, None, None], 0.0, torch.stack([by_blank, by_label], -1))
    return costs, flows.to(costs.dtype)


def _cost_gradient(logits: Tensor, flows: Tensor, lattice: Lattice) -> Tensor:
    """The gradient of each item's loss, clamped. It is built in place, since it is as large as the logits."""
    if lattice.softmax:
        gradient = logits.softmax(-1, flows.dtype).mul_(flows.sum(-1, keepdim=True))
    else:
        gradient = logits.new_zeros(logits.shape, dtype=flows.dtype)
    flat, places = gradient.view(-1), _places(logits, lattice)
    for edge in range(2):  # one after the other, since both may have the same class
        flat[places[..., edge]] = flat[places[..., edge]] - flows[..., edge]
    if lattice.clamp > 0:
        gradient.clamp_min_(-lattice.clamp).clamp_max_(lattice.clamp)
    return gradient.masked_fill_(~_is_inside(logits, lattice)[..., None], 0)


def _forward_by_hand(call: Call, trains: bool) -> tuple[Tensor, ...]:
    return _costs_and_flows(*call) if trains else (_costs(_log_sums(*_edges(*call)), call.logits),)


def _backward_by_hand(call: Call, upstream: Tensor, flows: Tensor, wanted: list[bool]) -> list[Tensor]:
    return [_cost_gradient(call.logits, flows, call.lattice).mul_(upstream[:, None, None, None])]


def _job(call: Call) -> Job:
    # The passes in plain PyTorch take some ten operations for each diagonal, however few the items and classes.
    return Job(max(2048 * (call.logits.shape[1] + call.logits.shape[2]), call.logits.numel()))


def _sample(draw: Draw) -> tuple[Any, ...]:
    n_frames, n_labels, n_classes = draw.n_steps // 4 + 1, draw.n_steps // 8 + 1, 37
    labels = draw.integers(1, n_classes - 1, draw.n_rows, 1, n_labels + 1)
    counts = (draw.lengths(most)[:, None, None] for most in (n_frames, n_labels))
    softmax, clamp = draw.one_of((True, -1.0), (False, 0.2))
    lattice = Lattice(torch.stack([torch.zeros_like(labels), labels], -1), next(counts), next(counts), softmax, clamp)
    return draw.noise(draw.n_rows, n_frames, n_labels + 1, n_classes), lattice


@fused(
    job=_job,
    shape=lambda call: call.logits.shape[:1],
    result_dtype=torch.float32,
    devices=("cuda",),
    dtypes=(torch.float32, torch.float16, torch.bfloat16),
    by_hand=lambda call: Passes(_forward_by_hand, _backward_by_hand),
    sample=_sample,
)
def transducer(logits: Tensor, lattice: Lattice) -> Tensor:
    """The loss of each item, for logits ``(batch, frame, label + 1, class)``."""
    logits = widen(logits).masked_fill(~_is_inside(logits, lattice)[..., None], 0)
    if lattice.clamp <= 0:
        blanks, emissions = _edges(logits, lattice)
        return _costs(_log_sums(blanks, emissions), logits)
    # No function has the clamped gradient, so it is attached to the value as a slope.
    costs, flows = _costs_and_flows(logits.detach(), lattice)
    change = torch.where(logits.isfinite(), logits - logits.detach(), 0.0)
    return costs + (change * _cost_gradient(logits.detach(), flows, lattice)).sum([1, 2, 3])
