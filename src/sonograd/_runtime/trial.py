"""Trying a kernel on its operation's sample call, forward and backward, against the reference.

The reference runs in float64 on the CPU. So it needs none of the GPU's libraries, and no flag such as TF32 reaches it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Thread
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonograd._core.precision import widest
from sonograd._runtime import backend, schema
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import OPERATIONS, Operation


class Verdict(NamedTuple):
    """The worst error of the result and the gradients, and how large rounding could make it."""

    error: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        """Whether the kernel is right. A NaN says no."""
        return self.error <= self.tolerance


def worst_error(got: Sequence[Tensor], want: Sequence[Tensor]) -> float:
    """The largest ``abs(got - want) / (abs(want) + rms(want))`` of any value in any pair, or NaN if there is one.

    A mean or a median would hide a wrong frame among the right ones, and dividing by the peak would hide a quiet one.
    """
    errors = []
    for a, b in zip(got, want, strict=True):
        if a.shape != b.shape:
            raise ValueError(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be compared")
        b = widest(b.detach())
        gaps, sizes = (a.detach().to(b.device) - b).abs(), b.abs()
        errors.append(torch.where(gaps == 0, 0.0, gaps / (sizes + sizes.square().mean().sqrt())).max().cpu())
    return float(torch.stack(errors).max())


def _widened(x: Tensor) -> Tensor:
    return widest(x.detach()).requires_grad_(x.requires_grad) if x.is_floating_point() or x.is_complex() else x


def _by_reference(operation: Operation, leaves: Sequence[Any], wanted: list[bool], upstream: Tensor) -> list[Tensor]:
    wide = schema.map_tensors(_widened, leaves)
    with backend.backend("reference"):
        result = operation.reference(*operation.rebuild(wide))
    inputs = [x for x, is_wanted in zip(wide, wanted, strict=False) if is_wanted]
    # Given an upstream gradient, autograd would import SymPy, which takes longer than everything else here.
    return [result, *(torch.autograd.grad((result * upstream.conj()).real.sum(), inputs) if inputs else ())]


def _spoilt(tensors: Sequence[Tensor | None]) -> list[Any]:
    """So that a value which the kernel leaves unwritten is wrong, whatever the memory held."""
    return [x if x is None else x.fill_(-1 if x.dtype == torch.int64 else torch.nan) for x in tensors]


def _compare(operation: Operation, device: torch.device, draw: Draw, variant: tuple[int, ...]) -> float:
    leaves = schema.flatten(operation.sample(draw, *variant))
    wanted = [x is not None and x.requires_grad for x in leaves[: operation.n_gradients]]
    call = operation.rebuild(schema.map_tensors(lambda x: x.detach().to(device, copy=True), leaves))
    with backend.backend("kernel"):
        job = operation.job(call)
    if job is None or (variant and variant not in job.variants):
        raise ValueError(f"the sample of {operation.name} is no job for the variant {variant}")
    module = backend.load(operation.name, call[0].device, draw.dtype, job.variants[0])

    # The kernels are called directly, since this may be part of a backward pass, and hold up autograd's own thread.
    result, *trail = _spoilt(operation.room_for_results(call, True))
    module.forward(call, result, *trail)
    gradients, upstream = _spoilt(operation.room_for_gradients(call, wanted)), result
    if any(wanted):
        upstream = Draw(result.dtype).noise(*result.shape).detach()
        module.backward(call, upstream.to(device), *([result] if operation.keeps_result else trail), *gradients)
    got, want = [result, *(x for x in gradients if x is not None)], _by_reference(operation, leaves, wanted, upstream)
    if trail:  # without one, as in inference, the kernel may take another path
        results = _spoilt(operation.room_for_results(call, False))
        module.forward(call, *results)
        got, want = [*got, results[0]], [*want, want[0]]
    return worst_error(got, want)


def _compare_takes(operation: Operation, device: torch.device, draw: Draw, variant: tuple[int, ...]) -> Verdict:
    errors = [_compare(operation, device, draw, variant)]
    errors += [_compare(operation, device, replace(draw, take=take), variant) for take in range(1, draw.n_takes)]
    return Verdict(float(np.max(errors)), max(1e-3, 4 * torch.finfo(draw.dtype).eps))


@contextmanager
def _allowed_to_wait(device: torch.device) -> Iterator[None]:
    """Lift ``torch.cuda.set_sync_debug_mode``, which holds for all threads."""
    mode = torch.cuda.get_sync_debug_mode() if device.type == "cuda" else 0
    if mode:
        torch.cuda.set_sync_debug_mode(0)
    try:
        yield
    finally:
        if mode:
            torch.cuda.set_sync_debug_mode(mode)


def run(
    name: str, device: torch.device, dtype: torch.dtype | None = None, variant: tuple[int, ...] = (), **sizes: Any
) -> Verdict:
    """Try the kernels of one operation, by default in its first dtype and its sample's own variant.

    The ``sizes`` are those of a ``Draw``.
    """
    operation = OPERATIONS[name]
    draw = Draw(dtype or operation.dtypes[0], **sizes)
    outcomes: list[Any] = []

    def attempt() -> None:
        try:
            outcomes.append(_compare_takes(operation, device, draw, variant))
        except BaseException as failure:
            outcomes.append(failure)

    # A new thread is free of the caller's autocast, inference mode, default device, hooks and tracers. An executor
    # would refuse the work once the main thread has returned.
    with _allowed_to_wait(device):
        unwatched = Thread(target=attempt)
        unwatched.start()
        unwatched.join()
    if isinstance(outcomes[0], Verdict):
        return outcomes[0]
    raise outcomes.pop()
