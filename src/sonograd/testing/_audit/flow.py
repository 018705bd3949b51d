"""Whether gradients flow at all: ``backward`` and ``detached``."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node, saved_tensors_hooks
from torch.overrides import TorchFunctionMode

from sonograd.testing._audit.graph import leaves_behind, nodes_behind, noise_like, peak, same
from sonograd.testing._audit.report import CannotRun, Fault, gist
from sonograd.testing._audit.subject import Call, Subject, Tensors, is_called
from sonograd.testing._audit.tracing import WriteLog
from sonograd.testing._isolation import is_inexact, tensors_in
from sonograd.testing._locations import current_line, forward_line, raising_line

_TARGETS = ("target", "tgt", "label", "reference", "ref", "teacher", "truth", "true", "gt")


def _overwrite(call: Call) -> Fault | None:
    """The write that spoilt a tensor which the backward pass needs, if that is why it fails."""
    log, faults = WriteLog(), []

    def pack(x: Tensor) -> Callable[[], Tensor]:
        version, start, saver = x._version, len(log.entries), current_line()

        def unpack() -> Tensor:
            if x._version != version:
                message = (
                    f"An in-place operation overwrites a tensor that {saver or 'an earlier one'} saved for the backward"
                    " pass. Make a new tensor instead: y = y / z for y /= z, inplace=False, or a clone() to write to."
                )
                faults.append(Fault(message, next(iter(log.writes(x, start)), saver)))
            return x

        return unpack

    with suppress(Exception):
        with log, saved_tensors_hooks(pack, lambda unpack: unpack()):
            outputs = call.forward()
        call.backward(outputs)
    return faults[0] if faults else None


def _failing_line(call: Call) -> str | None:
    """The forward line of the node in which the backward pass fails."""
    started: list[Node] = []
    with suppress(Exception), torch.autograd.set_detect_anomaly(True, check_nan=False):
        outputs = call.forward()
        for node in nodes_behind(outputs.values()):
            node.register_prehook(lambda _, node=node: started.append(node))
        call.backward(outputs)
    return forward_line(started[-1]) if started else None


def _computed_once(subject: Subject) -> Iterator[Fault]:
    """A tensor that was derived from parameters beforehand has a graph that the first step uses up."""
    call = subject.call.copy()
    state = {path: x.requires_grad_() for path, x in call.state.items() if path in subject.computed}
    reached = leaves_behind(*call.forward().values())
    for path, x in state.items():
        if id(x) in reached:
            yield Fault(
                f"{path} was computed from parameters before the call, so it does not follow them, and a second"
                " backward pass through it fails. Compute it in forward, or detach it."
            )


def _second_step(subject: Subject) -> Iterator[Fault]:
    """A graph that is kept from one call to the next fails only then."""
    first = subject.call.copy()
    if not first.backward(first.forward()):
        raise CannotRun("no output has a gradient")
    kept = [path for path, x in first.state.items() if x.grad_fn is not None]
    second = subject.call.after(first)
    outputs = second.forward()
    try:
        second.backward(outputs)
    except RuntimeError as error:
        yield Fault(
            f"The backward pass fails in the second step of training, with {gist(error).partition(' (')[0]}. Detach"
            f" what is kept from one call to the next ({', '.join(kept) or 'a cache'}), or compute it in each call."
        )


def check_backward(subject: Subject) -> Iterator[Fault]:
    """Two steps of training run."""
    if (error := subject.forward_error) is not None:
        yield Fault(
            f"The call fails once gradients are required, with {gist(error)}. Keep to PyTorch's own operations, out of"
            " place, or wrap this part in an autograd.Function.",
            raising_line(error),
        )
    elif (error := subject.training_error) is not None:
        yield _overwrite(subject.call.copy()) or Fault(
            f"The backward pass fails with {gist(error)}. Mend the backward of this operation, or use one that has a"
            " derivative.",
            _failing_line(subject.call.copy()) or raising_line(error),
        )
    else:
        yield from _computed_once(subject)
        yield from _second_step(subject)


class _Cuts(TorchFunctionMode):
    """Notes the last line at which values that come from an input leave autograd."""

    def __init__(self, call: Call, name: str) -> None:
        super().__init__()
        self.call, self.name = call, name
        self.line: str | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        is_loose = isinstance(result, Tensor) and result.dtype != torch.bool and not result.requires_grad
        if name in ("item", "tolist", "__float__") or (is_loose and not re.search("_like$|^new_", name)):
            leaf = self.call.leaves.get(self.name)
            if id(leaf) in leaves_behind(*tensors_in((args, kwargs))):
                self.line = current_line() or self.line
        return result


def _cut(subject: Subject, name: str, output: str) -> Fault:
    call = subject.call.copy()
    with _Cuts(call, name) as cuts:
        call.forward()
    return Fault(
        f"No gradient flows from {output} to {name}. Look for detach(), .data, item(), no_grad(), torch.tensor(), NumPy"
        " or a compiled routine on the way, and use PyTorch's operations there. An input that is meant to be constant"
        " belongs in kwargs.",
        cuts.line,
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
    first, *others = subject.call.inputs
    is_loss = all(y.numel() == 1 for y in outputs.values())
    is_likely = is_called(name, _TARGETS) or (is_loss and name != first)
    return is_likely and bool(others) and name not in subject.marked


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
