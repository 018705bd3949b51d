"""Whether values and gradients stay finite: ``silence`` and ``autocast``."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from sonograd.testing._audit.graph import peak
from sonograd.testing._audit.report import CannotRun, Fault, gist
from sonograd.testing._audit.subject import Call, Subject, Tensors
from sonograd.testing._audit.tracing import Tracer, allocates, memory, written
from sonograd.testing._isolation import is_inexact, replaced, tensors_in
from sonograd.testing._locations import current_line, forward_line, keeping_lines, raising_line

Step = Callable[[Call], Tensors]

#: Peak amplitudes at which float32 loses the fourth power, the reciprocal of the square, and the square.
_QUIET = (1e-12, 1e-20, 1e-24)


def _is_bad(x: Tensor) -> bool:
    return is_inexact(x) and not x.is_sparse and not x.is_meta and not x.isfinite().all()


def _is_infinite(value: Any) -> bool:
    if isinstance(value, float):
        return math.isinf(value)
    return any(_is_bad(x) and not x.isnan().any() for x in tensors_in(value))


class _Origin(NamedTuple):
    order: int
    operation: str
    line: str | None


class _Origins(Tracer):
    """Follows each NaN and infinity from the operation that made it.

    The first of a call will not do: it may be in a branch that ``where`` drops. An infinity that was written as a
    constant, as in a mask, has no origin until an operation turns it into NaN.
    """

    def __init__(self) -> None:
        super().__init__()
        #: The tensor is kept so that its memory is not used again.
        self.known: dict[int, tuple[_Origin, Tensor]] = {}

    def of(self, tensors: list[Tensor]) -> _Origin | None:
        """Where the NaN in ``tensors`` began, or failing that, the infinity."""
        suspects = [x for x in tensors if memory(x) in self.known and _is_bad(x)]
        suspects = [x for x in suspects if x.isnan().any()] or suspects
        return min((self.known[memory(x)][0] for x in suspects), default=None)

    def _here(self, operator: OpOverload) -> _Origin:
        if (node := torch._C._current_autograd_node()) is None:
            return _Origin(len(self.known), operator.overloadpacket.__name__, current_line())
        return _Origin(len(self.known), node.name(), current_line() or forward_line(node))

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inherited = self.of(tensors_in((args, kwargs)))
        is_masking = any(map(_is_infinite, (*args, *kwargs.values())))
        result = operator(*args, **kwargs)
        if inherited or not (operator.is_view or allocates(operator)):
            for x in filter(_is_bad, [*tensors_in(result), *written(operator, args, kwargs)]):
                if inherited or not is_masking or x.isnan().any():
                    self.known[memory(x)] = inherited or self._here(operator), x
        return result


def _traced(step: Step, call: Call) -> tuple[Tensors, _Origins]:
    """The results of a step, and where their NaN and infinities began."""
    call = call.copy()
    with keeping_lines(), _Origins() as origins:
        return step(call), origins


def _unmasked_step(subject: Subject) -> Callable[..., Tensors]:
    """``subject.step``, less the infinities that it writes on purpose on any input, as in masked logits."""
    results = subject.step(subject.call.copy())
    if not results:
        raise CannotRun("the result holds no tensor")
    if _first_bad(results) is None:
        return subject.step
    results, origins = _traced(subject.step, subject.call)
    masks = {name: y.isinf() for name, y in results.items() if _is_bad(y) and origins.of([y]) is None}

    def step(call: Call, context: AbstractContextManager[Any] | None = None) -> Tensors:
        results = subject.step(call, context)
        for name, y in results.items():
            if name in masks and masks[name].shape == y.shape:
                results[name] = y.masked_fill(masks[name] & y.isinf(), 0)
        return results

    return step


def _first_bad(results: Tensors) -> str | None:
    return next((name for name, x in results.items() if _is_bad(x)), None)


def _trouble(step: Step, call: Call) -> tuple[str, str | None] | None:
    """Words for what a step raises or leaves not finite, and the line that is the cause."""
    try:
        results = step(call.copy())
    except Exception as error:
        return f"the call fails with {gist(error)}", raising_line(error)
    if (name := _first_bad(results)) is None:
        return None
    words = f"{name} holds {'NaN' if results[name].isnan().any() else 'infinity'}"
    results, origins = _traced(step, call)
    origin = origins.of([results[name]])
    return (words, None) if origin is None else (f"{words}, which begins in {origin.operation}", origin.line)


def _faults(trials: Iterable[tuple[str, Step, Call]], cure: str) -> list[Fault]:
    """One fault for each line that gives trouble, on the first occasion that it does."""
    faults: dict[str | None, Fault] = {}
    for occasion, step, call in trials:
        if (trouble := _trouble(step, call)) is not None:
            words, line = trouble
            faults.setdefault(line, Fault(f"{occasion}, {words}. {cure}", line))
    return list(faults.values())


def _gapped(x: Tensor) -> Tensor:
    """``x`` with its middle three quarters silent."""
    time = torch.arange(length := x.shape[-1], device=x.device)
    return x.masked_fill((time >= length // 8) & (time < length - length // 8), 0)


def _quiet_inputs(signals: Tensors) -> Iterator[tuple[str, Tensors]]:
    """Words for each kind of silence, and the inputs that are changed for it."""
    yield "On silence", {name: torch.zeros_like(x) for name, x in signals.items()}
    for name, x in signals.items() if len(signals) > 1 else ():
        yield f"When {name} alone is silent", {name: torch.zeros_like(x)}
    yield "On partly silent input", {name: _gapped(x) for name, x in signals.items() if x.dim()}
    batched = {name: x for name, x in signals.items() if x.dim() > 1 and len(x) > 1}
    yield "With one silent item", {name: torch.cat([torch.zeros_like(x[:1]), x[1:]]) for name, x in batched.items()}
    for level in _QUIET:
        yield f"At an amplitude of {level:g}", {name: x / peak(x) * level for name, x in signals.items()}
    yield "On the input as it was given", {}


def check_silence(subject: Subject) -> Iterator[Fault]:
    """Outputs and gradients are finite on silent, partly silent and very quiet input."""
    if not subject.signals:
        raise CannotRun("there is no real or complex input")
    step = _unmasked_step(subject)
    faults = _faults(
        ((occasion, step, subject.call.given(values)) for occasion, values in _quiet_inputs(subject.signals)),
        "Keep zero away from roots, logarithms, divisions and angles: add a floor or clamp before the operation. A"
        " torch.where() after it still lets NaN into the gradient.",
    )
    if not faults and subject.training_error is not None:
        raise CannotRun("the outputs are finite, but the gradients are unknown, since the backward pass fails")
    yield from faults


def check_autocast(subject: Subject) -> Iterator[Fault]:
    """Under autocast the call runs, and what was finite stays so."""
    tensors = [*subject.call.arguments.values(), *subject.call.state.values()]
    widths = [torch.finfo(x.dtype).bits for x in tensors if is_inexact(x)]
    if widths and min(widths) == 64:
        raise CannotRun("autocast leaves float64 alone")
    step = _unmasked_step(subject)
    if (name := _first_bad(step(subject.call.copy()))) is not None:
        raise CannotRun(f"{name} is not finite even without autocast")
    device = next((x.device.type for x in tensors if not x.is_cpu), "cpu")
    trials = [
        (f"Under {name} autocast", partial(step, context=torch.autocast(device, dtype)), subject.call)
        for name, dtype in (("bfloat16", torch.bfloat16), ("float16", torch.float16))
    ]
    # Whether oneDNN takes half precision depends on the processor, and says nothing of the subject.
    with replaced(torch.backends.mkldnn, "enabled", False):
        faults = _faults(
            trials,
            "Run this part in float32: call .float() on what goes in, inside torch.autocast(x.device.type,"
            " enabled=False).",
        )
    yield from faults
