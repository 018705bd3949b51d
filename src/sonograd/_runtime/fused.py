"""``@fused``: from a plain-PyTorch reference to an operation that takes the fastest route which is right for a call.

A kernel gives values and first-order gradients, and nothing else. The shorter ways to wrap one are silently wrong:
``custom_op`` with ``register_autograd`` gives wrong tangents in forward mode, a Function with a ``jvp`` is wrong under
``jacfwd(jacfwd)``, and a hand-written backward pass has no second derivative. So every call that needs more than one
plain backward pass takes the reference, and so does a backward pass that turns out to be differentiated or batched.

For the folder ``_ops/name`` there are three operators. ``name_forward`` and ``name_backward`` allocate their results
and have the device's module fill them in:

    forward(result, *arguments)                 backward(*gradients, upstream, *arguments)

If the operation has a trail, that comes just before the arguments. A gradient or trail that nobody needs is ``None``.
Inputs may have any strides. The third operator, ``name``, joins the two under autograd; ``torch.compile`` sees only it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import EllipsisType
from typing import Any, NamedTuple, TypeVar, get_type_hints

import torch
from torch import Tensor

from sonograd._core import modes
from sonograd._core.graphs import constant, standing_for
from sonograd._runtime import backend, schema

_Reference = TypeVar("_Reference", bound=Callable[..., Tensor])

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
    #: What the CUDA kernels are compiled for, such as sizes of FFT: the arguments of ``units`` after the dtype.
    variant: tuple[int, ...] = ()


class Passes(NamedTuple):
    """A forward and a backward pass that stand in for the reference and autograd."""

    #: ``forward(trains, *arguments)`` gives the result and then, if it ``trains``, any trail.
    forward: Callable[..., Sequence[Tensor]]
    #: ``backward(wanted, upstream, trail, *arguments)`` gives those gradients that are ``wanted``.
    backward: Callable[..., Sequence[Tensor]]


def is_large(work: int) -> bool:
    """Whether this much work is to leave the reference."""
    return work >= _LEAST_WORK or backend.current_backend() == "kernel"


def like_first(first: Tensor, *others: Any) -> Tensor:
    """Room for a result that is as large as the first argument."""
    return first.new_empty(first.shape)


@dataclass(kw_only=True, eq=False)
class Operation:
    """The decorator ``@fused``. Each rule below is a function of the reference's arguments.

    The reference takes its main input first, which decides the device and the dtype. TorchScript sees the bare
    reference, so that callers need no branch for it.
    """

    #: Gives the call as a job for the kernels, or ``None`` if they do not support its settings.
    job: Callable[..., Job | None] = lambda *arguments: None
    #: Allocates the result.
    result: Callable[..., Tensor] = like_first
    #: Allocates the *trail*, which the forward kernel leaves for the backward one.
    trail: Callable[..., Tensor] | None = None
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
    by_hand: Callable[..., Passes | None] = lambda *arguments: None
    #: Makes the arguments of a small job from noise ``(2, 4000)``, so that a kernel can be tried on the user's device.
    sample: Callable[[Tensor], tuple[Any, ...]] = lambda noise: (noise,)

    def __call__(self, reference: _Reference) -> _Reference:
        """The operation, under the name of its reference."""
        self.name, self.reference = reference.__module__.rpartition(".")[2], reference
        kinds = {name: kind for name, kind in get_type_hints(reference).items() if name != "return"}
        self._readers = [schema.reader(kind) for kind in kinds.values()]
        if self.devices:
            self._define(", ".join(" ".join(leaf) for each in kinds.items() for leaf in schema.declare(*each)))
        OPERATIONS[self.name] = self
        return standing_for(reference, lambda *arguments: self.run(*arguments))

    def run(self, *arguments: Any) -> Tensor:
        """What the reference would return."""
        choice, first = backend.current_backend(), arguments[0]
        if choice == "reference" or not modes.is_plain_autograd():
            return self.reference(*arguments)
        job, is_compiling = self.job(*arguments), torch.compiler.is_compiling()
        is_job = job is not None and is_large(job.work) and self._takes(first)
        # A compiler makes its own choice between saving and computing again.
        by_hand = None if is_compiling else self.by_hand(*arguments)
        if not is_job and by_hand is None:
            return self.reference(*arguments)

        leaves = schema.flatten(arguments)
        tensors = schema.tensors_in(leaves)
        if not all(modes.is_ordinary(x) for x in tensors) or modes.needs_gradient(*tensors[self.n_gradients :]):
            return self.reference(*arguments)
        if job is not None and is_job:
            variant = tuple(constant(n) for n in job.variant)
            if backend.is_loaded(self.name, first.device, first.dtype, variant, choice == "kernel"):
                result: Tensor = self._operator(*leaves) if is_compiling else self._apply(self._kernels, *leaves)
                return result
        return self.reference(*arguments) if by_hand is None else self._apply(self._on_leaves(by_hand), *leaves)

    def arguments(self, leaves: Sequence[Any]) -> list[Any]:
        """The reference's arguments, from the operator's."""
        remaining = iter(leaves)
        return [read(remaining) for read in self._readers]

    def _takes(self, x: Tensor) -> bool:
        return (
            x.dtype in self.dtypes and x.device.type in self.devices and backend.has_kernels(x.device) and x.numel() > 0
        )

    def _apply(self, passes: Passes, *leaves: Any) -> Tensor:
        if not modes.needs_gradient(*leaves[: self.n_gradients]):
            return passes.forward(False, *leaves)[0]
        result: Tensor = _Function.apply(self, passes, leaves, *leaves[: self.n_gradients])
        return result

    def _on_leaves(self, passes: Passes) -> Passes:
        return Passes(
            lambda trains, *leaves: passes.forward(trains, *self.arguments(leaves)),
            lambda wanted, upstream, trail, *leaves: passes.backward(wanted, upstream, trail, *self.arguments(leaves)),
        )

    def _define(self, parameters: str) -> None:
        forward, backward = f"{self.name}_forward", f"{self.name}_backward"
        LIBRARY.define(f"{forward}(bool trains, {parameters}) -> Tensor[]")
        LIBRARY.define(f"{backward}(bool[] wanted, Tensor upstream, Tensor? trail, {parameters}) -> Tensor[]")
        for key in ("Meta", *map(str.upper, self.devices)):
            LIBRARY.impl(forward, partial(self._forward, key != "Meta"), key)
            LIBRARY.impl(backward, partial(self._backward, key != "Meta"), key)
        self._kernels = Passes(*(getattr(torch.ops.sonograd, name).default for name in (forward, backward)))
        LIBRARY.define(f"{self.name}({parameters}) -> Tensor")
        LIBRARY.impl(self.name, partial(self._apply, self._kernels), "CompositeImplicitAutograd")
        self._operator = getattr(torch.ops.sonograd, self.name).default

    def _forward(self, has_values: bool, trains: bool, *leaves: Any) -> list[Tensor]:
        arguments = self.arguments(leaves)
        results: list[Any] = [self.result(*arguments)]
        if self.trail is not None:
            results.append(self.trail(*arguments) if trains else None)
        if has_values:
            backend.kernels(self.name, leaves[0].device).forward(*results, *arguments)
        return results if trains else results[:1]

    def _backward(
        self, has_values: bool, wanted: list[bool], upstream: Tensor, trail: Tensor | None, *leaves: Any
    ) -> list[Tensor]:
        gradients = [like_first(x) if is_wanted else None for x, is_wanted in zip(leaves, wanted, strict=False)]
        if has_values:
            trails = [trail] if self.trail is not None or self.keeps_result else []
            backend.kernels(self.name, upstream.device).backward(*gradients, upstream, *trails, *self.arguments(leaves))
        return [gradient for gradient in gradients if gradient is not None]


fused = Operation


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operation: Operation, passes: Passes, leaves: Sequence[Any], *inputs: Tensor) -> Tensor:
        result, *trail = passes.forward(True, *leaves)
        ctx.operation, ctx.passes, ctx.wanted = operation, passes, list(ctx.needs_input_grad[3:])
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
        if is_plain:
            found = ctx.passes.backward(ctx.wanted, upstream, next(saved, None), *leaves)
        else:
            found = differentiate(ctx.operation.reference, ctx.wanted, upstream, *ctx.operation.arguments(leaves))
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
            x.view_as(x) if x.requires_grad or not is_wanted else _as_leaf(x)
            for x, is_wanted in zip(arguments, wanted, strict=False)
        ]
        output = function(*inputs, *arguments[len(wanted) :])
    chosen = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    return torch.autograd.grad(output, chosen, upstream, create_graph=is_tracked, materialize_grads=True)


def _as_leaf(x: Tensor) -> Tensor:
    leaf = x.detach()
    leaf.requires_grad = True  # requires_grad_() raises inside torch.vmap
    return leaf
