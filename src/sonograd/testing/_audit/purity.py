"""Whether a call depends on its arguments alone, and leaves them alone: ``determinism`` and ``mutation``."""

import random
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch._ops import OpOverload

from sonograd.testing._audit.graph import same
from sonograd.testing._audit.report import CannotRun, Fault
from sonograd.testing._audit.subject import Subject, Tensors
from sonograd.testing._audit.tracing import Tracer, WriteLog, allocates
from sonograd.testing._holdings import holdings
from sonograd.testing._isolation import replaced

#: An unseeded coin falls the same way twice half of the time.
_RUNS = 3


def _first_difference(a: Tensors, b: Tensors) -> str | None:
    return next((name for name in a | b if name not in a or name not in b or not same(a[name], b[name])), None)


class _Soiled(Tracer):
    """Fills the tensors that ``torch.empty`` and its kin return, as earlier work might have."""

    def __init__(self, value: int) -> None:
        super().__init__()
        self.value = value

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        return result.fill_(self.value) if allocates(operator) and result.layout == torch.strided else result


def _declares_state(part: Any) -> bool:
    """Whether ``part`` is a stream that can be reset, or a generator with a seed of its own."""
    if (seeds := getattr(getattr(part, "bit_generator", None), "seed_seq", None)) is not None:
        return not isinstance(seeds.entropy, int) or seeds.entropy < 2**64  # given none, NumPy draws 128 bits
    if isinstance(part, (torch.Generator, random.Random)):
        return not isinstance(part, random.SystemRandom)
    return any(hasattr(type(part), name) for name in ("reset", "reset_state", "reset_states"))


def _unrepeatable(subject: Subject) -> Fault | None:
    clean, *repeats, soiled = (subject.step(subject.call.copy(), _Soiled(value)) for value in [0] * _RUNS + [1])
    if not clean:
        raise CannotRun("the result holds no tensor")
    for repeat in repeats:
        if name := _first_difference(clean, repeat):
            return Fault(
                f"Two runs from the same seed differ in {name}. Draw from the global generators of PyTorch, NumPy or"
                " Python, not from the clock or a new unseeded one."
            )
    if name := _first_difference(clean, soiled):
        return Fault(
            f"Memory that was never written reaches {name}. Use torch.zeros() for torch.empty(), or fill all of it."
        )
    if subject.learners or any(_declares_state(part) for _, part in holdings(subject.call.target)):
        return None
    first = subject.evaluate(used := subject.call.copy())
    if name := _first_difference(first, subject.evaluate(subject.call.after(used))):
        return Fault(
            f"A second call from the same seed differs in {name}, so the first left something behind that neither a"
            " seed nor a checkpoint restores. Keep state in a buffer, and give a generator a seed. If it is a stream,"
            " give it a reset() method."
        )
    return None


def check_determinism(subject: Subject) -> Iterator[Fault]:
    """The same seed gives the same bits, in the outputs and in the gradients."""
    with replaced(torch.backends.cudnn, "deterministic", True):
        fault = _unrepeatable(subject)
    if fault is not None:
        yield fault


def check_mutation(subject: Subject) -> Iterator[Fault]:
    """No argument is written to, in training or in inference."""
    before = subject.call.arguments
    if not before:
        raise CannotRun("no argument is a tensor")
    faults: dict[str, Fault] = {}
    for is_training in (True, False):
        call = subject.call.copy()
        tensors, log = call.arguments, WriteLog()
        if is_training:
            if subject.forward_error is None:
                call.track()
            with log:
                subject.step(call)
        else:
            with suppress(RuntimeError), log, torch.no_grad():  # it may use autograd itself
                call.plain()
        for name, x in tensors.items():
            # A write may leave these values as they are, and one through NumPy is no operator.
            if (lines := log.writes(x)) or not same(x, before[name]):
                message = (
                    f"The call writes to its argument {name}, which the caller may still need. Make a new tensor"
                    " instead: x = x * g for x *= g, inplace=False, or a clone() to write to."
                )
                faults.setdefault(name, Fault(message, lines[0] if lines else None))
    yield from faults.values()
