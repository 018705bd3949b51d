"""``batch``: an item's result stays the same when its neighbours change."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor, nn

from sonograd._runtime.backend import backend
from sonograd.testing._audit.graph import noise_like, peak, same
from sonograd.testing._audit.report import CannotRun, Fault
from sonograd.testing._audit.subject import Call, Subject, Tensors
from sonograd.testing._holdings import held
from sonograd.testing._isolation import is_inexact

#: A shared peak or floor shows only when a neighbour takes it over or gives it up, and a small leak when it is loud.
_NEIGHBOURS: dict[str, Callable[[Tensor], Tensor]] = {
    "change": lambda x: x * noise_like(x.real, 0).sigmoid(),
    "get 80 dB louder": lambda x: x * 1e4,
    "get 80 dB quieter": lambda x: x * 1e-4,
}
#: For tokens and PCM. Half of a valid value is valid too.
_WHOLE_NEIGHBOURS: dict[str, Callable[[Tensor], Tensor]] = {"change": lambda x: x // 2}
_NO_BATCH = "no input has a batch axis with two or more items"
#: In units of the last place. A neighbour may change the length of the batch, and with it the order of a sum.
_ROUNDING = 16
#: Unseeded runs can agree by luck, so both sides of a leak must come out the same this often.
_CONFIRMATIONS = 10


def _batched(subject: Subject, call: Call, main: str, axis: int) -> tuple[Tensors, dict[str, int]]:
    """The arguments that hold one part for each item, and the batch axis of each output that has one.

    That is the axis which grows when an item is added. An argument may have the length of the batch by chance, as a
    pair of filters has, so it counts only if it is a signal or has to grow with the rest.
    """
    size = call.arguments[main].shape[axis]
    sized = {name: x for name, x in call.arguments.items() if x.dim() > axis and x.shape[axis] == size}
    signals = {name for name in sized if name == main or name in subject.signals}

    def grown(names: set[str]) -> Tensors | None:
        values = {name: torch.cat([sized[name], sized[name].narrow(axis, size - 1, 1)], axis) for name in names}
        try:
            with backend("reference"):  # only shapes are wanted, and the extra item is not worth compiling a kernel
                return subject.evaluate(call.given(values))
        except Exception:
            return None

    alone = grown(signals)
    if (after := grown(set(sized)) or alone) is None:
        raise CannotRun(f"axis {axis} is not a batch, since the call fails when it has another length")
    others = sized.keys() - signals if alone is None else set()
    names = signals | {name for name in others if grown(sized.keys() - {name}) is None}
    before = subject.evaluate(call.copy())
    pairs = {name: list(zip(y.shape, after[name].shape, strict=False)) for name, y in before.items()}
    axes = {name: pair.index((size, size + 1)) for name, pair in pairs.items() if (size, size + 1) in pair}
    return {name: x for name, x in sized.items() if name in names}, axes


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


def _require_repeats(subject: Subject, call: Call, outputs: Tensors, count: int) -> None:
    for _ in range(count):
        again = subject.evaluate(call.copy())
        if any(_change(again[name], y) for name, y in outputs.items()):
            raise CannotRun("two runs differ even with the same neighbours")


def _leak(subject: Subject, main: str, axis: int) -> Fault | None:
    call = subject.settled()
    x = call.arguments[main]
    if x.dim() < axis + 2 or (size := x.shape[axis]) < 2:
        raise CannotRun(_NO_BATCH)
    batched, axes = _batched(subject, call, main, axis)
    if not axes:
        raise CannotRun("no output has a batch axis")
    want = {name: y for name, y in subject.evaluate(call.copy()).items() if name in axes}
    _require_repeats(subject, call, want, 1)

    # Lengths and masks stay as they are: they may set the size of the batch's random draws.
    varied = {name: x for name, x in batched.items() if name == main or (name in call.inputs and x.dim() > axis + 1)}
    compared, drawn = False, torch.get_rng_state()
    for words, alter in (_NEIGHBOURS if is_inexact(x) else _WHOLE_NEIGHBOURS).items():
        for item in (0, size - 1):
            values = {name: alter(x).select_scatter(x.select(axis, item), axis, item) for name, x in varied.items()}
            try:
                got = subject.evaluate(call.given(values))
            except Exception:  # it may refuse audio beyond full scale
                continue
            if not same(torch.get_rng_state(), drawn):  # as in rejection sampling: the item got other random numbers
                continue
            compared = True
            for name, own in axes.items():
                if change := _change(got[name].select(own, item), want[name].select(own, item)):
                    _require_repeats(subject, call, {name: want[name]}, _CONFIRMATIONS)
                    _require_repeats(subject, call.given(values), {name: got[name]}, _CONFIRMATIONS)
                    return Fault(
                        f"Item {item} of {name} moves by {change:.1e} of its peak when the other items {words}. Give"
                        " each mean, max and norm a dim that leaves out the batch, and keep items apart in a reshape."
                        " Recurrent and attention layers need batch_first=True. If the first axis holds channels, add"
                        " a batch axis before it."
                    )
    if not compared:
        raise CannotRun("on any other neighbours the call fails, or draws other random numbers")
    return None


def check_batch(subject: Subject) -> Iterator[Fault]:
    """No item depends on another."""
    tensors = subject.call.arguments
    whole = [name for name, x in tensors.items() if not is_inexact(x) and x.dtype != torch.bool]
    main = next(iter(subject.signals), None) or max(whole, key=lambda name: tensors[name].numel(), default=None)
    if main is None:
        raise CannotRun(_NO_BATCH)
    if (fault := _leak(subject, main, 0)) is None:
        return
    # PyTorch's recurrent and attention layers put time first, unless they are told otherwise. That is meant if the
    # first axis is the longer, and forgotten if it is the shorter.
    layers = held(nn.Module, subject.call.target).values()
    first, second = tensors[main].shape[:2]
    if first >= second and any(getattr(layer, "batch_first", None) is False for layer in layers):
        with suppress(CannotRun):
            if _leak(subject, main, 1) is None:
                return
    yield fault
