"""``batch``: an item's result stays the same when its neighbours change."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor, nn

from sonograd.testing._audit.graph import noise_like, peak, same
from sonograd.testing._audit.report import CannotRun, Fault
from sonograd.testing._audit.subject import Call, Subject
from sonograd.testing._holdings import held
from sonograd.testing._isolation import is_inexact

#: A shared peak or floor shows only when a neighbour takes it over or gives it up, and a small leak when it is loud.
_NEIGHBOURS: dict[str, Callable[[Tensor], Tensor]] = {
    "change": lambda x: x * noise_like(x.real, 0).sigmoid(),
    "get 80 dB louder": lambda x: x * 1e4,
    "get 80 dB quieter": lambda x: x * 1e-4,
}
#: In units of the last place. A neighbour may change the length of the batch, and with it the order of a sum.
_ROUNDING = 16


def _output_axes(subject: Subject, call: Call, axis: int, size: int) -> dict[str, int]:
    """The batch axis of each output that has one, which is the axis that grows when an item is added."""
    batched = {name: x for name, x in call.arguments.items() if x.dim() > axis and x.shape[axis] == size}
    grown = {name: torch.cat([x, x.narrow(axis, size - 1, 1)], axis) for name, x in batched.items()}
    before = subject.evaluate(call.copy())
    # An argument may have the length of the batch by chance, as a pair of coefficients has.
    for values in (grown, {name: x for name, x in grown.items() if name in subject.signals}):
        try:
            after = subject.evaluate(call.given(values))
        except Exception:
            continue
        pairs = {name: list(zip(y.shape, after[name].shape, strict=False)) for name, y in before.items()}
        return {name: pair.index((size, size + 1)) for name, pair in pairs.items() if (size, size + 1) in pair}
    raise CannotRun(f"axis {axis} is not a batch, since the call fails when it has another length")


def _change(got: Tensor, want: Tensor) -> float:
    """The largest change beyond rounding, relative to the peak, over the part that both have."""
    common = tuple(slice(min(pair)) for pair in zip(got.shape, want.shape, strict=True))
    got, want = got[common].detach(), want[common].detach()
    if same(got, want):
        return 0.0
    tolerance = _ROUNDING * torch.finfo(want.dtype).eps if is_inexact(want) else 0.0
    got, want = (x.cpu().to(torch.complex128).nan_to_num(0, 0, 0) for x in (got, want))
    change = float((got - want).abs().max()) / peak(want)
    return change if change > tolerance else 0.0


def _leak(subject: Subject, axis: int) -> Fault | None:
    main = next(iter(subject.signals.values()), torch.empty(0))
    if main.dim() < axis + 2 or (size := main.shape[axis]) < 2:
        raise CannotRun("no input has a batch axis with two or more items")
    call = subject.settled()
    if not (axes := _output_axes(subject, call, axis, size)):
        raise CannotRun("no output has a batch axis")
    want, again = subject.evaluate(call.copy()), subject.evaluate(call.copy())
    if any(_change(again[name], want[name]) for name in axes):
        raise CannotRun("two runs differ even with the same neighbours")

    signals = {name: x for name, x in subject.signals.items() if x.dim() > axis + 1 and x.shape[axis] == size}
    compared = False
    for words, alter in _NEIGHBOURS.items():
        for item in (0, size - 1):
            values = {name: alter(x).select_scatter(x.select(axis, item), axis, item) for name, x in signals.items()}
            try:
                got = subject.evaluate(call.given(values))
            except Exception:  # it may refuse audio beyond full scale
                continue
            compared = True
            for name, own in axes.items():
                if change := _change(got[name].select(own, item), want[name].select(own, item)):
                    return Fault(
                        f"Item {item} of {name} moves by {change:.1e} of its peak when the other items {words}. Give"
                        " each mean, max and norm a dim that leaves out the batch, and keep items apart in a reshape."
                        " If the first axis holds channels, add a batch axis before it."
                    )
    if not compared:
        raise CannotRun("the call fails on any other neighbours")
    return None


def check_batch(subject: Subject) -> Iterator[Fault]:
    """No item depends on another."""
    if (fault := _leak(subject, 0)) is None:
        return
    # PyTorch's recurrent and attention layers put time first, unless they are told otherwise.
    if any(getattr(module, "batch_first", None) is False for module in held(nn.Module, subject.call.target).values()):
        with suppress(CannotRun):
            if _leak(subject, 1) is None:
                return
    yield fault
