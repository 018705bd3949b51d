"""``device``: after ``.to()``, no tensor on the CPU meets one on the device."""

import inspect
import traceback
from collections.abc import Iterator
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from sonograd.testing._audit.report import CannotRun, Fault, gist
from sonograd.testing._audit.stand_in import DEVICE, NotOnHost, Remote, stand_in
from sonograd.testing._audit.subject import Call, Subject
from sonograd.testing._audit.tracing import Tracer, memory, written
from sonograd.testing._holdings import copied, held, holdings, variables_of
from sonograd.testing._isolation import is_inexact, replayable_draws, tensors_in
from sonograd.testing._locations import current_line, raising_line

#: Operators that take tensors from both sides.
_MIXING = ("copy_", "_pack_padded_sequence", "_has_compatible_shallow_copy_type")
#: Operators whose second argument, the indices, may stay on the CPU.
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
#: Operators that do not take a number on the CPU, as elementwise ones do.
_JOINING = ("stack", "cat")


class _Source(NamedTuple):
    """Where a tensor on the CPU comes from: an attribute, or else a line."""

    path: str | None = None
    line: str | None = None

    def fault(self, use: str | None) -> Fault:
        if self.path is not None:
            return Fault(
                f"{self.path} stays on the CPU after .to(), and would fail on a GPU. Hold it in an nn.Module with"
                " register_buffer(), or in an nn.ParameterList or nn.ModuleList if it trains.",
                use,
            )
        meeting = f" at {use}" if use and self.line not in (None, use) else ""
        return Fault(
            f"A tensor is made on the CPU, and would meet one on the GPU{meeting}. Make it with device=x.device, or"
            " once as a buffer.",
            self.line or use,
        )


def _strays(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    """The arguments on the CPU that a GPU would refuse."""
    name, tensors = operator.overloadpacket.__name__, tensors_in((args, kwargs))
    if name in _MIXING or not any(isinstance(x, Remote) for x in tensors):
        return []
    if name in _INDEXING:
        tensors = tensors_in((args[0], args[2:]))
        if not isinstance(args[0], Remote):
            return [args[0]]
    strict = {id(x) for x in (tensors if name in _JOINING else written(operator, args, kwargs))}
    return [x for x in tensors if not isinstance(x, Remote) and (x.dim() > 0 or id(x) in strict)]


class _Meetings(Tracer):
    """Follows the tensors on the CPU from their sources, and notes those that meet the device."""

    def __init__(self, state: dict[str, Tensor]) -> None:
        super().__init__()
        #: The tensor is kept so that its memory is not used again.
        self.sources = {memory(x): (_Source(path), x) for path, x in state.items() if x.is_cpu}
        self.faults: dict[_Source, Fault] = {}

    def source(self, tensors: list[Tensor]) -> _Source | None:
        """An attribute that ``tensors`` come from, or else the first line."""
        known = [self.sources[memory(x)][0] for x in tensors if x.is_cpu and memory(x) in self.sources]
        return min(known, key=lambda source: source.path is None, default=None)

    def blame(self, tensors: list[Tensor], use: str | None) -> None:
        """Note a fault for the source of ``tensors``."""
        source = self.source(tensors) or _Source(line=use)
        self.faults.setdefault(source, source.fault(use))

    def run(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for stray in _strays(operator, args, kwargs):
            self.blame([stray], current_line())
        result = operator(*args, **kwargs)
        if made := [x for x in tensors_in(result) if x.is_cpu and memory(x) not in self.sources]:
            source = self.source([x for x in tensors_in((args, kwargs)) if x.dim()]) or _Source(line=current_line())
            self.sources |= {memory(x): (source, x) for x in made}
        return result


def _is_movable(part: Any) -> bool:
    return not isinstance(part, Tensor) and callable(getattr(type(part), "to", None))


def _bound_arguments(part: Any) -> list[Tensor]:
    """The tensors that a partial call, a closure or a lambda supplies. Their user would make them on the device."""
    if isinstance(part, partial):
        return tensors_in((part.args, part.keywords))
    if not inspect.isfunction(part):
        return []
    variables = variables_of(part)
    names = variables if part.__name__ == "<lambda>" else part.__code__.co_freevars
    return tensors_in([variables.get(name) for name in names])


def _moved(call: Call, device: torch.device) -> Call:
    """``call``, after its user has moved all that can be: the arguments, and whatever has a ``to`` method."""
    movable = list(call.arguments.values())
    for _, part in holdings(call.parts, stop=_is_movable):
        movable += [part] if _is_movable(part) else _bound_arguments(part)
    moved = {id(part): part if (result := part.to(device)) is None else result for part in movable}
    return call.copy(partial(copied, replacing=moved))


def _class_constants(target: Any) -> dict[str, Tensor]:
    """The tensors that ``target`` uses without holding them: attributes of its classes, and their methods' globals."""
    constants: dict[str, Tensor] = {}
    for kind in dict.fromkeys(kind for _, part in holdings(target) for kind in type(part).__mro__):
        for name, value in vars(kind).items():
            if isinstance(value, (Tensor, FunctionType, list, tuple)):
                constants |= held(Tensor, value, "" if inspect.isfunction(value) else f"{kind.__name__}.{name}")
    return constants


def _copy_on_cpu(value: Any) -> Any:
    value = copied(value)
    for x in held(Tensor, value).values():
        if not x.is_cpu:
            x.data = x.data.cpu()
    return value


def _is_mismatch(error: Exception, device: torch.device) -> bool:
    text = str(error).lower()
    return device.type in text and "cpu" in text and not isinstance(error, (NotImplementedError, CannotRun))


def _locals_on_cpu(error: Exception) -> list[Tensor]:
    """The likely cause of a refusal: the tensors on the CPU in the innermost frame that has some."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames[1:]):  # the first is the one that caught it
        if tensors := [x for x in tensors_in(dict(frame.f_locals)) if x.is_cpu and x.dim()]:
            return tensors
    return []


def _on_stand_in(subject: Subject) -> list[Fault]:
    call = subject.call.copy(_copy_on_cpu)
    with stand_in():
        call = _moved(call, DEVICE)
        meetings = _Meetings(_class_constants(call.target) | call.state)
        try:
            with meetings:
                outputs = subject.evaluate(call)
                if not meetings.faults and subject.training_error is None:
                    call.backward(outputs)
        except NotOnHost as error:
            cure = "Call .cpu() first and move the result back, or keep to PyTorch."
            return [*meetings.faults.values(), Fault(f"NumPy cannot read a GPU tensor. {cure}", raising_line(error))]
        except Exception as error:
            # Some functions, torch.stft among them, compare devices before they reach an operator.
            if _is_mismatch(error, DEVICE) and (strays := _locals_on_cpu(error)):
                meetings.blame(strays, raising_line(error))
            if not meetings.faults:
                raise CannotRun(f"it does not run on the stand-in for a GPU ({gist(error)})") from error
            return list(meetings.faults.values())
    for name, y in outputs.items():
        if y.is_cpu and y.dim() and is_inexact(y) and (source := meetings.source([y])) and source.line:
            message = f"{name} is on the CPU when the inputs are on a GPU. Make it with device=x.device, or move it."
            meetings.faults.setdefault(source, Fault(message, source.line))
    return list(meetings.faults.values())


def _on_gpu(subject: Subject) -> list[Fault]:
    torch.cuda.init()
    device = torch.device("cuda", torch.cuda.current_device())
    try:
        with replayable_draws():
            subject.step(_moved(subject.call.copy(_copy_on_cpu), device))
    except Exception as error:
        # A generator cannot be moved, so its user would have made another.
        if not _is_mismatch(error, device) or "generator" in str(error):
            raise CannotRun(f"on the GPU it raised {gist(error)}") from error
        cure = "Keep tables in buffers, and make new tensors with device=x.device."
        return [Fault(f"On the GPU the call fails with {gist(error)}. {cure}", raising_line(error))]
    return []


def check_device(subject: Subject) -> Iterator[Fault]:
    """The call runs on another device, once it and its arguments are moved there."""
    if not subject.call.arguments and not subject.call.state:
        raise CannotRun("there is no tensor to move")
    # The stand-in comes first even beside a GPU, since it can tell where a tensor came from.
    try:
        faults = _on_stand_in(subject)
    except CannotRun:
        if not torch.cuda.is_available():
            raise
        faults = []
    yield from faults or (_on_gpu(subject) if torch.cuda.is_available() else ())
