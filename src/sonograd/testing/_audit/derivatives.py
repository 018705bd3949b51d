"""``gradcheck`` and ``gradgradcheck``, by random projections.

A direction ``v`` and a weighting ``w`` turn a function into one of a single number, ``t -> <w, f(x + t v)>``. Autograd
gives its slope in one backward pass and a central difference in two calls, whatever the sizes. The second derivative
is the same check on the function that returns the gradient.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.nn.attention import SDPBackend, sdpa_kernel

from sonograd.testing._audit.differences import DOUBLE_STEPS, SINGLE_STEPS, relative_error
from sonograd.testing._audit.graph import finite, inner, nodes_behind, noise_like
from sonograd.testing._audit.report import CannotRun, Fault, gist
from sonograd.testing._audit.subject import Call, Subject, Tensors
from sonograd.testing._audit.tracing import Tracer, written
from sonograd.testing._isolation import map_leaves, widened_copy
from sonograd.testing._locations import is_users

#: Makes a call, and returns the tensors whose derivative is in question. The flag says whether it will be taken.
Function = Callable[[Call, bool], Tensors]

#: Parameters are moved together in so many groups, since each group costs its own calls.
_PARAMETER_GROUPS = 4
#: A slope below this fraction of the value itself may be nothing but rounding.
_FLAT = 1e-5
_WIDER = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64)
_WIDER[torch.complex64] = torch.complex128


class _InDouble(Tracer):
    """Holds to double precision what asks for less, as ``x.float()`` and a window made in ``forward`` do."""

    was_needed = False

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kept = {id(x) for x in written(operator, args, kwargs)}

        def widen(value: Any) -> Any:
            dtype = value.dtype if isinstance(value, Tensor) else value
            if not isinstance(dtype, torch.dtype) or dtype not in _WIDER or id(value) in kept:
                return value
            self.was_needed = True
            return value.to(_WIDER[dtype]) if isinstance(value, Tensor) else _WIDER[dtype]

        if not operator.is_view:
            args, kwargs = map_leaves(widen, (args, kwargs))
        result = operator(*args, **kwargs)
        return result if operator.is_view else map_leaves(widen, result)


def _magnitude(x: Tensor) -> float:
    """The root mean square, or one for zeros."""
    return float(finite(x.detach()).abs().double().square().mean().sqrt()) or 1.0


def _direction(x: Tensor, seed: int) -> Tensor:
    """Noise in proportion to each value, so that a step keeps its sign, and with it the domain of a log or a root."""
    return noise_like(x, seed) * torch.where(x == 0, _magnitude(x), finite(x).abs())


def _shifted(point: Tensors) -> Tensors:
    """A point nearby that is on no kink: it has no zeros and no ties."""
    steps = {name: 0.01 * _direction(x, 100 + seed) for seed, (name, x) in enumerate(point.items())}
    return {name: x + torch.where(x == 0, steps[name].abs(), steps[name]) for name, x in point.items()}


class _Probe:
    """A call in the widest precision that it takes, with the variables and outputs that autograd connects."""

    def __init__(self, subject: Subject) -> None:
        subject.require_backward()
        self.steps: tuple[float, ...] = DOUBLE_STEPS
        self.precision: Callable[[], AbstractContextManager[Any]] = nullcontext
        try:
            self.call = subject.settled().copy(widened_copy)
            with _InDouble() as tracer:
                self._survey()
            if tracer.was_needed:
                self.precision = _InDouble
        except CannotRun:
            raise
        except Exception:  # it insists on the precision that it was given
            self.call, self.steps = subject.settled(), SINGLE_STEPS
            self._survey()

    def _survey(self) -> None:
        call = self.call.copy()
        outputs = {name: y for name, y in call.forward().items() if y.requires_grad and y.numel()}
        self.magnitudes = {name: _magnitude(y) for name, y in outputs.items()}
        self.custom = {node._forward_cls for node in nodes_behind(outputs.values()) if hasattr(node, "_forward_cls")}
        reached = call.backward(outputs)
        variables = self.call.inputs | self.call.parameters
        self.point = {name: x.detach() for name, x in variables.items() if name in reached}
        self.inputs = [name for name in self.point if name in call.leaves]
        if not self.point:
            raise CannotRun("no output has a gradient")

    def outputs(self, call: Call, is_centre: bool) -> Tensors:
        """The function whose derivative is the first."""
        results = call.forward()
        return {name: finite(results[name]) for name in self.magnitudes}

    def gradients(self, call: Call, is_centre: bool, curvature: float = 0.0) -> Tensors:
        """The function whose derivative is the second: the inputs' gradient, as a gradient penalty takes it.

        With ``curvature`` in the loss the incoming gradient varies too, and a backward pass must follow that as well.
        Without it, nothing drowns a small term of the subject's own.
        """
        scaled = [y / self.magnitudes[name] for name, y in self.outputs(call, is_centre).items()]
        loss = sum(inner(noise_like(y, 200 + seed), y + curvature * y * y).sum() for seed, y in enumerate(scaled))
        leaves = [call.leaves[name] for name in self.inputs]
        gradients = torch.autograd.grad([torch.as_tensor(loss)], leaves, create_graph=is_centre, materialize_grads=True)
        return dict(zip(self.inputs, gradients, strict=True))

    def groups(self) -> list[list[str]]:
        """The variables that move together."""
        parameters = [name for name in self.point if name not in self.inputs]
        size = math.ceil(len(parameters) / _PARAMETER_GROUPS) or 1
        return [[name] for name in self.inputs] + [parameters[i : i + size] for i in range(0, len(parameters), size)]

    def errors_at(self, function: Function, point: Tensors, seed: int) -> Callable[[list[str]], float | None]:
        """Differentiate at ``point``, and give a function that finds the error for some of the variables."""
        call = self.call.given(point)
        with self.precision():
            centre = function(call, True)
            weights = {key: noise_like(y, seed + i) / _magnitude(y) for i, (key, y) in enumerate(centre.items())}
            gradients = call.backward(centre, weights)
        floor = _FLAT * math.sqrt(sum(y.numel() for y in centre.values()))

        def error(names: list[str]) -> float | None:
            directions = {name: _direction(point[name], seed + 50 + i) for i, name in enumerate(names)}
            terms = [inner(gradients[name], v) for name, v in directions.items() if name in gradients]
            claimed = sum(float(term.sum()) for term in terms)
            scale = math.hypot(floor, *(float(term.norm()) for term in terms))

            def rise(step: float) -> float:
                moved = self.call.given(point | {name: point[name] + step * v for name, v in directions.items()})
                try:
                    with self.precision():
                        values = function(moved, False)
                    return sum(
                        float(inner(weights[key], (values[key] - y).detach()).sum()) for key, y in centre.items()
                    )
                except Exception:  # the step left the domain, or changed the shape of the result
                    return math.nan

            return relative_error(rise, claimed, scale, self.steps) if math.isfinite(claimed) else None

        return error

    def first_error(self, *functions: Function) -> tuple[str, float] | None:
        """The first variable whose derivative is wrong, and by what fraction. Each function gets one direction."""
        undecided = []
        for seed, function in zip(count(0, 1000), functions):
            here, nearby = self.errors_at(function, self.point, seed), None
            for names in self.groups():
                if here(names) == 0:
                    continue
                # The given point may sit on a kink, as zeros and ties do, so the verdict comes from another.
                nearby = nearby or self.errors_at(function, _shifted(self.point), seed)
                if (error := nearby(names)) is None:
                    undecided.append(names[0])
                elif error:
                    singly = ((name, nearby([name])) for name in names if len(names) > 1)
                    return next(((name, own) for name, own in singly if own), (" and ".join(names), error))
        for name in undecided:
            if undecided.count(name) == len(functions):
                raise CannotRun(f"finite differences in {name} do not settle: the output is noisy, jumps or is NaN")
        return None

    def suspect(self) -> tuple[str, str | None]:
        """Words for the hand-written backward passes in the graph, and the line if there is only one."""
        sources = {kind.__name__: getattr(inspect.unwrap(kind.backward), "__code__", None) for kind in self.custom}
        codes = {name: code for name, code in sources.items() if code is not None}
        codes = {name: code for name, code in codes.items() if is_users(code.co_filename)} or codes
        lines = [f"{code.co_filename}:{code.co_firstlineno}" for code in codes.values()]
        words = " or ".join(f"{name}.backward" for name in sorted(codes))
        return words, lines[0] if len(lines) == 1 else None


_PARTLY_DETACHED = "Look for a term that detach(), item() or no_grad() takes out of the graph, or for a hook."


def check_first(subject: Subject) -> Iterator[Fault]:
    """The gradient agrees with finite differences."""
    probe = _Probe(subject)
    if (wrong := probe.first_error(probe.outputs, probe.outputs)) is not None:
        (name, error), (backward, line) = wrong, probe.suspect()
        cure = f"Check the formula in {backward}." if backward else _PARTLY_DETACHED
        yield Fault(
            f"The gradient of {name} differs from finite differences, by {100 * error:.3g}% in a random direction."
            f" {cure} If it is a surrogate on purpose, skip gradcheck and gradgradcheck.",
            line,
        )


def check_second(subject: Subject) -> Iterator[Fault]:
    """The gradient of the gradient agrees with finite differences."""
    probe = _Probe(subject)
    if not probe.inputs:
        raise CannotRun("no input has a gradient")
    backward, line = probe.suspect()
    cure = (
        f"Write {backward} in differentiable operations on the incoming gradient and on saved inputs or outputs, with"
        " no once_differentiable."
        if backward
        else _PARTLY_DETACHED
    )
    try:
        with sdpa_kernel(SDPBackend.MATH):  # the fused kinds of attention are differentiable only once
            wrong = probe.first_error(probe.gradients, partial(probe.gradients, curvature=0.5))
    except RuntimeError as error:
        if re.search("not implemented|checkpoint", str(error), re.IGNORECASE):
            raise CannotRun(f"PyTorch has no second derivative for one of its operations ({gist(error)})") from error
        yield Fault(f"The second derivative fails with {gist(error)}. {cure}", line)
        return
    if wrong is not None:
        if probe.first_error(probe.outputs) is not None:
            raise CannotRun("the first derivative is wrong already")
        name, size = wrong
        yield Fault(f"The second derivative in {name} is off, by {100 * size:.3g}% in a random direction. {cure}", line)
