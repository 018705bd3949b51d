"""The saved form of a stream's state, which every later release must still open.

It is a dictionary of tensors and plain values:

    version:  1
    layout:   a chunk of no steps, in the shape, dtype and device of the clip; None before the first push
    ended:    whether the clip was flushed
    stages:   for each stage, the ``kind`` and the ``settings`` of its module, and its ``state``
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from sonograd.streaming._plan import Stage, kind_of
from sonograd.streaming._rules import State, map_state

_VERSION = 1
_PLAIN = bool, int, float, str, type(None)


class Progress(NamedTuple):
    """How far a clip has come."""

    states: list[State]
    layout: Tensor | None = None
    ended: bool = False

    def detached(self) -> "Progress":
        """A copy that shares neither memory nor a graph with this."""
        return Progress(*map_state(lambda x: x.detach().clone(), tuple(self)))


def _settings(module: nn.Module) -> dict[str, Any]:
    """The plain public attributes of ``module`` and its parts, and the shapes of their tables, which may be trained."""
    settings: dict[str, Any] = {}
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            plain = value.item() if isinstance(value, np.generic) else value
            parts = plain if type(plain) is tuple else (plain,)
            if not name.startswith("_") and name != "training" and all(type(each) in _PLAIN for each in parts):
                settings[f"{path}.{name}".lstrip(".")] = plain
    tables = [*module.named_buffers(), *module.named_parameters()]
    return settings | {f"{name}.shape": list(table.shape) for name, table in tables}


def save(stages: list[Stage], progress: Progress) -> dict[str, Any]:
    """A snapshot of ``progress``."""
    progress = progress.detached()
    entries = [
        {"kind": kind_of(stage.module).__name__, "settings": _settings(stage.module), "state": state}
        for stage, state in zip(stages, progress.states, strict=True)
    ]
    return {"version": _VERSION, "layout": progress.layout, "ended": progress.ended, "stages": entries}


def load(stages: list[Stage], saved: Mapping[str, Any]) -> Progress:
    """A copy of the progress in ``saved``, which must come from stages like these."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"state_dict must be a dictionary, but got {type(saved).__name__}")
    if saved.get("version", _VERSION) != _VERSION:
        raise ValueError(f"state_dict must have the version {_VERSION}, but got {saved['version']}; upgrade sonograd")
    if not saved.keys() >= {"version", "layout", "ended", "stages"}:
        raise ValueError(f"state_dict must come from Stream.state_dict(), but got the keys {list(saved)}")

    ours, theirs = [kind_of(stage.module).__name__ for stage in stages], [entry["kind"] for entry in saved["stages"]]
    if ours != theirs:
        raise ValueError(f"state_dict must come from a stream of {ours}, but got one of {theirs}")
    for stage, entry in zip(stages, saved["stages"], strict=True):
        for name, value in _settings(stage.module).items():
            stored = entry["settings"].get(name, value)  # a setting may be newer than the state
            if stored != value:
                raise ValueError(
                    f"state_dict must come from a stream of the same settings, but its {entry['kind']} had "
                    f"{name}={stored!r} and this one has {name}={value!r}"
                )
    return Progress([entry["state"] for entry in saved["stages"]], saved["layout"], saved["ended"]).detached()
