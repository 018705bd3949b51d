"""``backward``: two steps of training run."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from torch import Tensor
from torch.autograd.graph import Node, saved_tensors_hooks

from sonograd.testing._audit.graph import nodes_behind
from sonograd.testing._audit.report import CannotRun, Fault, gist
from sonograd.testing._audit.subject import Call, Subject
from sonograd.testing._audit.tracing import WriteLog
from sonograd.testing._locations import current_line, forward_line, keeping_lines, raising_line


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


def _failing_line(subject: Subject) -> str | None:
    """The forward line of the node in which the backward pass fails, in the first step or the second."""
    started: list[Node] = []
    call = subject.call.copy()
    with suppress(Exception), keeping_lines():
        for _ in range(2):
            outputs = (call := subject.call.after(call)).forward()
            for node in nodes_behind(outputs.values()):
                node.register_prehook(lambda _, node=node: started.append(node))
            call.backward(outputs)
    return forward_line(started[-1]) if started else None


def _computed_once(subject: Subject) -> Iterator[Fault]:
    """A tensor that was derived from parameters beforehand has a graph that the first step uses up."""
    if not subject.computed:
        return
    call = subject.call.copy()
    state = {path: x.requires_grad_() for path, x in call.state.items() if path in subject.computed}
    with keeping_lines():
        nodes = list(nodes_behind(call.forward().values()))
    users = {id(getattr(earlier, "variable", None)): node for node in nodes for earlier, _ in node.next_functions}
    for path, x in state.items():
        if id(x) in users:
            yield Fault(
                f"{path} was computed from parameters before the call, so it does not follow them, and a second"
                " backward pass through it fails. Compute it in forward, or detach it.",
                forward_line(users[id(x)]),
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
            f" what is kept from one call to the next ({', '.join(kept) or 'a cache'}), or compute it in each call.",
            _failing_line(subject),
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
            _failing_line(subject) or raising_line(error),
        )
    else:
        yield from _computed_once(subject)
        yield from _second_step(subject)
