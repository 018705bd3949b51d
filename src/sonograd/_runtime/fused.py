"""``@fused``: from a plain-PyTorch reference to an operation that takes the fastest route which is right for a call.

A kernel gives values and first-order gradients, and nothing else. The shorter ways to wrap one are silently wrong:
``custom_op`` with ``register_autograd`` gives wrong tangents in forward mode, a Function with a ``jvp`` is wrong under
``jacfwd(jacfwd)``, and a hand-written backward pass has no second derivative. So every call that needs more than one
plain backward pass takes the reference, and so does a backward pass that turns out to be differentiated or batched.

For the folder ``_ops/name`` there are three operators. ``name_forward`` and ``name_backward`` allocate their results
and have the device's module fill them in:

    forward(call, result)                       backward(call, upstream, *gradients)

If the operation has a trail, that follows the result or ``upstream``. A gradient or trail that nobody needs is
``None``. Inputs may have any strides. The third operator, ``name``, joins the two under autograd, and is all that
``torch.compile`` sees.
"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

import torch
from torch import Tensor

from sonograd._core import modes
from sonograd._core.graphs import constant, is_surely, standing_for
from sonograd._runtime import backend, schema
from sonograd._runtime.trust import is_trusted

_Reference = TypeVar("_Reference", bound=Callable[..., Tensor])

#: The arguments of a reference, as a named tuple.
Call: TypeAlias = Any

#: Under "auto", less work than this stays on the reference, so that a small call never waits for a compiler.
_LEAST_WORK = 2**16

#: The namespace ``torch.ops.sonograd``. As operators, kernels are visible to the compiler and the profiler.
LIBRARY = torch.library.Library("sonograd", "DEF")

#: Every operation, by the name of its folder.
OPERATIONS: dict[str, "Operation"] = {}


class Job(NamedTuple):
    """A call that the kernels support."""

    #: What it costs the reference, in the samples of all frames of an STFT that would take as long.
    work: int
    #: What its CUDA kernels are compiled for, such as a size of FFT. Each is the arguments of ``units`` after the
    #: dtype.
    variants: Sequence[tuple[int, ...]] = ((),)


class Passes(NamedTuple):
    """A forward and a backward pass that stand in for the reference and autograd."""

    #: ``forward(call, trains)`` gives the result and then, if it ``trains``, any trail.
    forward: Callable[[Call, bool], Sequence[Tensor]]
    #: ``backward(call, upstream, trail, wanted)`` gives those gradients that are ``wanted``.
    backward: Callable[[Call, Tensor, Any, list[bool]], Sequence[Tensor]]


def is_large(work: int) -> bool:
    """Whether this much work is to leave the reference. A graph that is compiled for any size always does."""
    return not is_surely(work < _LEAST_WORK) or backend.current_backend() == "kernel"


def room_like(x: Tensor) -> Tensor:
    """A new contiguous tensor in the shape of ``x``."""
    return x.new_empty(x.shape)


@dataclass(kw_only=True, eq=False)
class Operation:
    """The decorator ``@fused``.

    The reference takes its main input first, which decides the device and the dtype. TorchScript sees the bare
    reference, so that callers need no branch for it.
    """

    #: Gives the call as a job for the kernels, or ``None`` if they do not support its settings.
    job: Callable[[Call], Job | None] = lambda call: None
    #: The shape and dtype of the result; by default those of the first argument.
    shape: Callable[[Call], Sequence[int]] = lambda call: call[0].shape
    result_dtype: torch.dtype | None = None
    #: The shape of the *trail*, which the forward kernel leaves for the backward one. It has the result's dtype. A
    #: device's module may have a function ``trail`` of its own, which then takes the place of this.
    trail: Callable[[Call], Sequence[int]] | None = None
    #: Whether the result itself is the trail.
    keeps_result: bool = False
    #: How many arguments, from the first on, get a gradient. If another needs one, the call takes the reference.
    n_gradients: int = 1
    #: Whether the result is linear in the first argument. If no other needs a gradient, neither that argument nor a
    #: trail is then kept, and the backward pass gets a tensor of the same shape whose values mean nothing.
    is_linear: bool = False
    devices: tuple[str, ...] = ("cpu", "cuda")
    dtypes: tuple[torch.dtype, ...] = (torch.float32,)
    #: Gives passes in plain PyTorch that do better than autograd, for an eager call that no kernel takes; or ``None``.
    by_hand: Callable[[Call], Passes | None] = lambda call: None
    #: ``sample(draw, *variant)`` makes the arguments of a small job, so that a kernel can be tried on the user's
    #: device. The variant has defaults.
    sample: Callable[..., tuple[Any, ...]]
    #: ``torch.compile`` keeps code on disk that calls the operators by name. So this goes up, and renames them,
    #: whenever the arguments or the trail of a released operation change.
    revision: int = 1

    def __call__(self, reference: _Reference) -> _Reference:
        """The operation, under the name of its reference."""
        self.name, self.reference = reference.__module__.rpartition(".")[2], reference
        kinds = {name: kind for name, kind in get_type_hints(reference).items() if name != "return"}
        self.call: Any = namedtuple("Call", kinds)  # type: ignore[misc]
        self._readers = [schema.reader(kind) for kind in kinds.values()]
        self._define(", ".join(" ".join(leaf) for each in kinds.items() for leaf in schema.declare(*each)))
        OPERATIONS[self.name] = self
        return standing_for(reference, lambda *arguments: self.run(*arguments))

    def run(self, *arguments: Any) -> Tensor:
        """What the reference would return."""
        choice, first = backend.current_backend(), arguments[0]
        if choice == "reference" or not modes.is_plain_autograd():
            return self.reference(*arguments)
        call, is_compiling = self.call(*arguments), torch.compiler.is_compiling()
        job = self.job(call)
        if job is not None and not (is_large(job.work) and self._has_kernel_for(first)):
            job = None
        by_hand = None if is_compiling else self.by_hand(call)  # a compiler makes its own choice of what to save
        if job is None and by_hand is None:
            return self.reference(*arguments)

        leaves = schema.flatten(arguments)
        tensors, constants = schema.tensors_in(leaves), schema.tensors_in(leaves[self.n_gradients :])
        if not all(modes.is_ordinary(x) for x in tensors) or modes.needs_gradient(*constants):
            return self.reference(*arguments)
        if job is not None:
            variants = (tuple(constant(n) for n in variant) for variant in job.variants)
            if all(is_trusted(self.name, first.device, first.dtype, each, choice == "kernel") for each in variants):
                result: Tensor = self._operator(*leaves) if is_compiling else self._apply(None, *leaves)
                return result
        return self.reference(*arguments) if by_hand is None else self._apply(by_hand, *leaves)

    def rebuild(self, leaves: Sequence[Any]) -> Call:
        """The reference's arguments, from the operator's."""
        remaining = iter(leaves)
        return self.call(*[read(remaining) for read in self._readers])

    def forward(self, by_hand: Passes | None, trains: bool, leaves: Sequence[Any]) -> Sequence[Tensor]:
        """The forward pass that is given, or else the kernel's."""
        results: Sequence[Tensor] = (
            by_hand.forward(self.rebuild(leaves), trains) if by_hand else self._forward(trains, *leaves)
        )
        return results

    def room_for_results(self, call: Call, trains: bool) -> list[Tensor | None]:
        """The result and any trail, which the forward kernel is to fill in."""
        trail = getattr(backend.kernels(self.name, call[0].device), "trail", self.trail)
        shapes = [self.shape(call), *([] if trail is None else [trail(call) if trains else None])]
        return [None if shape is None else call[0].new_empty(shape, dtype=self.result_dtype) for shape in shapes]

    def room_for_gradients(self, call: Call, wanted: Sequence[bool]) -> list[Tensor | None]:
        """The same for the backward kernel."""
        return [room_like(x) if is_wanted else None for x, is_wanted in zip(call, wanted, strict=False)]

    def _has_kernel_for(self, x: Tensor) -> bool:
        is_there = x.device.type in self.devices and backend.has_kernels(x.device)
        return is_there and x.dtype in self.dtypes and x.numel() > 0

    def _apply(self, by_hand: Passes | None, *leaves: Any) -> Tensor:
        if not modes.needs_gradient(*schema.tensors_in(leaves[: self.n_gradients])):
            return self.forward(by_hand, False, leaves)[0]
        result: Tensor = _Function.apply(self, by_hand, leaves, *leaves[: self.n_gradients])
        return result

    def _define(self, parameters: str) -> None:
        overload = f".v{self.revision}" if self.revision > 1 else ""
        forward, backward, joined = (f"{self.name}{part}{overload}" for part in ("_forward", "_backward", ""))
        LIBRARY.define(f"{forward}(bool trains, {parameters}) -> Tensor[]")
        LIBRARY.define(f"{backward}(Tensor upstream, Tensor? trail, bool[] wanted, {parameters}) -> Tensor[]")
        for name, fill in ((forward, self._fill_results), (backward, self._fill_gradients)):
            LIBRARY.impl(name, partial(fill, True), "CompositeExplicitAutograd")
            torch.library.register_fake(f"sonograd::{name}", partial(fill, False), lib=LIBRARY)
        LIBRARY.define(f"{joined}({parameters}) -> Tensor")
        LIBRARY.impl(joined, partial(self._apply, None), "CompositeImplicitAutograd")
        find = attrgetter(*(name if overload else f"{name}.default" for name in (forward, backward, joined)))
        self._forward, self.backward, self._operator = find(torch.ops.sonograd)

    def _fill_results(self, has_values: bool, trains: bool, *leaves: Any) -> list[Tensor]:
        call = self.rebuild(leaves)
        results = self.room_for_results(call, trains)
        if has_values:
            backend.kernels(self.name, leaves[0].device).forward(call, *results)
        return [result for result in results if result is not None]

    def _fill_gradients(
        self, has_values: bool, upstream: Tensor, trail: Any, wanted: Any, *leaves: Any
    ) -> list[Tensor]:
        call = self.rebuild(leaves)
        gradients = self.room_for_gradients(call, wanted)
        if has_values:
            trails = [trail] if trail is not None or self.keeps_result else []
            backend.kernels(self.name, upstream.device).backward(call, upstream, *trails, *gradients)
        return [gradient for gradient in gradients if gradient is not None]


fused = Operation


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operation: Operation, by_hand: Passes | None, leaves: Sequence[Any], *inputs: Tensor
    ) -> Tensor:
        result, *trail = operation.forward(by_hand, True, leaves)
        ctx.operation, ctx.by_hand, ctx.wanted = operation, by_hand, list(ctx.needs_input_grad[3:])
        kept = schema.tensors_in(leaves) + ([result] if operation.keeps_result else trail)
        ctx.dropped = None
        if operation.is_linear and not any(ctx.wanted[1:]):
            ctx.dropped, kept = (inputs[0].shape, inputs[0].dtype), schema.tensors_in(leaves[1:])
        ctx.save_for_backward(*(x if x is result else modes.savable(x) for x in kept))
        ctx.settings = schema.map_tensors(lambda tensor: ..., leaves)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        is_plain, tensors = modes.is_plain_backward(upstream), list(ctx.saved_tensors)
        if ctx.dropped is not None:
            shape, dtype = ctx.dropped
            blank = (torch.empty if is_plain else torch.zeros)([], dtype=dtype, device=upstream.device)
            tensors.insert(0, blank.expand(shape))
        saved = iter(tensors)
        leaves = schema.map_tensors(lambda place: next(saved), ctx.settings, EllipsisType)
        if not is_plain:
            found = differentiate(ctx.operation.reference, ctx.wanted, upstream, *ctx.operation.rebuild(leaves))
        elif ctx.by_hand is not None:
            found = ctx.by_hand.backward(ctx.operation.rebuild(leaves), upstream, next(saved, None), ctx.wanted)
        else:
            found = ctx.operation.backward(upstream, next(saved, None), ctx.wanted, *leaves)
        gradients = iter(found)
        return None, None, None, *(next(gradients) if is_wanted else None for is_wanted in ctx.wanted)


def differentiate(
    function: Callable[..., Tensor], wanted: Sequence[bool], upstream: Tensor, *arguments: Any
) -> Sequence[Tensor]:
    """Run ``function`` in plain PyTorch, and return the ``wanted`` gradients of its first arguments.

    They can be differentiated again if autograd is on.
    """
    is_tracked = torch.is_grad_enabled()
    with torch.enable_grad(), backend.backend("reference"):
        # Through an alias, an input that was computed from another, or is another, is not counted twice.
        inputs = [
            (x.view_as(x) if x.requires_grad else _as_leaf(x)) if is_wanted else x
            for x, is_wanted in zip(arguments, wanted, strict=False)
        ]
        output = function(*inputs, *arguments[len(wanted) :])
    chosen = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    return torch.autograd.grad(output, chosen, upstream, create_graph=is_tracked, materialize_grads=True)


def _as_leaf(x: Tensor) -> Tensor:
    leaf = x.detach()
    leaf.requires_grad = True  # requires_grad_() raises inside torch.vmap
    return leaf
