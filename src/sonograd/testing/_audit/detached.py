"""``detached``: a gradient reaches each input that an output depends on."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sonograd.testing._audit.graph import leaves_behind, noise_like, peak, same
from sonograd.testing._audit.report import CannotRun, Fault
from sonograd.testing._audit.subject import Call, Subject, Tensors, is_called
from sonograd.testing._isolation import is_inexact, tensors_in
from sonograd.testing._locations import current_line

_TARGETS = ("target", "tgt", "label", "reference", "ref", "teacher", "truth", "true", "gt")
_ESTIMATES = ("estimate", "est", "prediction", "predicted", "pred", "hat")
#: Targets in some calls only: a discriminator's loss holds "fake" constant, and a mixer's "clean" is its signal.
_EITHER = ("real", "fake", "clean")
#: These take only a dtype, device or shape from a tensor: from their first argument, or from the others.
_LIKE_FIRST, _LIKE_OTHER = re.compile("_like$|^new(_|$)"), re.compile("^to$|_as$")


class _Cuts(TorchFunctionMode):
    """Notes the lines at which values that come from an input leave autograd, and follows the tensors from there."""

    def __init__(self, call: Call, name: str) -> None:
        super().__init__()
        self.call, self.name = call, name
        #: The likeliest cause where the trail is lost, as it is in a Python number or in NumPy.
        self.last: str | None = None
        #: The tensor is kept so that its ``id`` is not used again.
        self.trail: dict[int, tuple[str | None, Tensor]] = {}

    def line_behind(self, tensors: list[Tensor]) -> str | None:
        """The cut that ``tensors`` come from, if any does."""
        return next((self.trail[id(x)][0] for x in tensors if id(x) in self.trail), None)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if _LIKE_FIRST.search(name):
            return result
        sources = tensors_in(args[:1] if _LIKE_OTHER.search(name) else (args, kwargs))
        made = [x for x in tensors_in(result) if x.dtype != torch.bool]
        line = self.line_behind(sources)
        is_loose = name in ("item", "tolist", "__float__") or (made and not any(x.requires_grad for x in made))
        if is_loose and id(self.call.leaves.get(self.name)) in leaves_behind(*sources):
            line = self.last = current_line() or self.last
        if line is not None:
            self.trail |= {id(x): (line, x) for x in made}
        return result


def _cut(subject: Subject, name: str, output: str) -> Fault:
    call = subject.call.copy()
    with _Cuts(call, name) as cuts:
        outputs = call.forward()
    return Fault(
        f"No gradient flows from {output} to {name}. Look for detach(), .data, item(), no_grad(), torch.tensor(), NumPy"
        " or a compiled routine on the way, and use PyTorch's operations there. An input that is meant to be constant"
        " belongs in kwargs.",
        cuts.line_behind([outputs[output]]) or cuts.last,
    )


def _nudged(subject: Subject, name: str, size: float) -> Call:
    x = subject.call.inputs[name]
    return subject.call.given({name: x + size * peak(x) * noise_like(x, 0).abs()})


def _following(subject: Subject, name: str) -> set[str]:
    """The outputs that vary smoothly with an input. One that jumps, as a mask does, has no gradient to lose."""
    step = 100 * torch.finfo(subject.call.inputs[name].dtype).eps ** 0.75
    first, again, second, third = (_nudged(subject, name, count * step).forward() for count in (0, 0, 1, 2))
    return {
        output
        for output, y in first.items()
        if all(output in other and other[output].shape == y.shape for other in (again, second, third))
        and ((y == again[output]) & (y != second[output]) & (second[output] != third[output])).any()
    }


def _is_staircase(subject: Subject, name: str) -> bool:
    """Whether the outputs differ between two points, though no input has a gradient other than zero at either."""
    results = []
    for size in (0, 0, 0.1):
        call = _nudged(subject, name, size)
        results.append({output: y for output, y in call.forward().items() if y.requires_grad})
        gradients = call.backward(results[-1])
        if name not in gradients or any(gradients[leaf].any() for leaf in call.leaves if leaf in gradients):
            return False
    first, again, far = results
    return any(same(y, again[output]) and not same(y, far[output]) for output, y in first.items())


def _is_target(subject: Subject, name: str, outputs: Tensors) -> bool:
    """Whether an input is what a loss compares its estimate with."""
    inputs = list(subject.call.inputs)
    if len(inputs) == 1 or name in subject.marked:
        return False
    if is_called(name, _TARGETS) or (is_called(name, _EITHER) and name != inputs[0]):
        return True
    estimates = [other for other in inputs if is_called(other, _ESTIMATES)]
    estimates = estimates or [other for other in inputs if not is_called(other, _TARGETS + _EITHER)][:1]
    return name not in estimates and all(y.numel() == 1 for y in outputs.values())


def check_detached(subject: Subject) -> Iterator[Fault]:
    """Each output passes a gradient to each input that it depends on."""
    if subject.forward_error is not None:
        raise CannotRun("the call fails once gradients are required")
    call = subject.call.copy()
    outputs = {name: y for name, y in call.forward().items() if is_inexact(y) and y.numel()}
    if not outputs or not call.leaves:
        raise CannotRun(f"there is no real or complex {'input' if outputs else 'output'}")
    behind = {output: leaves_behind(y) for output, y in outputs.items()}
    gradients = call.leaves if subject.training_error else call.backward(outputs)
    reached = {
        name: {output for output in outputs if id(leaf) in behind[output] and name in gradients}
        for name, leaf in call.leaves.items()
    }
    live = set().union(*reached.values())
    if not live:
        yield _cut(subject, next(iter(reached)), next(iter(outputs)))
        return

    # A number that has no gradient, beside an output that has one, is there to be logged.
    expected = [output for output, y in outputs.items() if output in live or y.numel() > 1]
    for name in reached:
        missing = [output for output in expected if output not in reached[name]]
        if missing and not _is_target(subject, name, {output: outputs[output] for output in live}):
            following = _following(subject, name)
            yield from [_cut(subject, name, output) for output in missing if output in following][:1]

    if subject.training_error is None and _is_staircase(subject, name := next(iter(subject.signals))):
        yield Fault(
            f"The output depends on {name}, but its gradient is zero everywhere, as after round() or sign(). Use a"
            " smooth function, or pass the gradient straight through: x + (y - x).detach()."
        )
