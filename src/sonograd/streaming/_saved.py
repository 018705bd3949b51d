"""The saved form of a stream's state, which every later release must still open.

It is a dictionary of tensors and plain values:

    version:  1
    layout:   a chunk of no steps, in the shape, dtype and device of the clip; None before the first push
    ended:    whether the clip was flushed
    stages:   for each stage, the ``kind`` and the ``settings`` of its module, and its ``state``
    outline:  layout, ended and the states as text, with shapes and dtypes for tensors, by which damage
              shows; the first release saved none
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from sonograd.streaming._plan import Stage, kind_of
from sonograd.streaming._rules import State, map_state

_VERSION = 1
_PLAIN = bool, int, float, str, type(None)

#: Defaults of the first release that have been corrected. A state saved under one goes on under the new one.
_FORMER_DEFAULTS = {("PQMF", "cutoff_ratio"): 0.142}


class Progress(NamedTuple):
    """How far a clip has come."""

    states: list[State]
    layout: Tensor | None = None
    ended: bool = False

    def detached(self) -> "Progress":
        """A copy that shares neither memory nor a graph with this."""
        return Progress(*map_state(lambda x: x.detach().clone(), tuple(self)))


def _outline(value: Any) -> str:
    """What stays the same when a state is stored, or moved to another device."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{name}: {_outline(each)}" for name, each in value.items())) + "}"
    if isinstance(value, tuple | list):
        return "[" + ", ".join(map(_outline, value)) + "]"
    if isinstance(value, Tensor):
        return f"{value.dtype}{list(value.shape)}"
    return str(value) if type(value) in _PLAIN else "?"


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
    form = {"version": _VERSION, "layout": progress.layout, "ended": progress.ended, "stages": entries}
    return form | {"outline": _outline(progress)}


def _is_entry(entry: Any) -> bool:
    parts = {"kind": str, "settings": Mapping, "state": dict}
    return isinstance(entry, Mapping) and all(isinstance(entry.get(name), kind) for name, kind in parts.items())


def _could_come_about(stages: list[Stage], progress: Progress) -> bool:
    """Whether some clip would leave the stages in these states."""
    layout, ended = progress.layout, progress.ended
    if not isinstance(ended, bool) or not (layout is None or (isinstance(layout, Tensor) and layout.numel() == 0)):
        return False
    if layout is None or ended:
        return ended or not any(progress.states)
    layouts = [layout] + [None] * (len(stages) - 1)  # what reaches the later stages is not saved
    stored = zip(stages, progress.states, layouts, strict=True)
    return all(stage.rule._can_have(state, each) for stage, state, each in stored)


def load(stages: list[Stage], saved: Mapping[str, Any]) -> Progress:
    """A copy of the progress in ``saved``, which must come from stages like these."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"state_dict must be a dictionary, but got {type(saved).__name__}")
    if saved.get("version", _VERSION) != _VERSION:
        raise ValueError(f"state_dict must have the version {_VERSION}, but got {saved['version']}; upgrade sonograd")
    if not saved.keys() >= {"version", "layout", "ended", "stages"}:
        raise ValueError(f"state_dict must come from Stream.state_dict(), but got the keys {list(saved)}")
    if not isinstance(saved["stages"], list | tuple) or not all(map(_is_entry, saved["stages"])):
        raise ValueError("state_dict is damaged: each of its stages must have a kind, settings and a state")

    ours, theirs = [kind_of(stage.module).__name__ for stage in stages], [entry["kind"] for entry in saved["stages"]]
    if ours != theirs:
        raise ValueError(f"state_dict must come from a stream of {ours}, but got one of {theirs}")
    former = {} if "outline" in saved else _FORMER_DEFAULTS
    for stage, entry in zip(stages, saved["stages"], strict=True):
        for name, value in _settings(stage.module).items():
            stored = entry["settings"].get(name, value)  # a setting may be newer than the state
            if stored != value and stored != former.get((entry["kind"], name), value):
                raise ValueError(
                    f"state_dict must come from a stream of the same settings, but its {entry['kind']} had "
                    f"{name}={stored!r} and this one has {name}={value!r}"
                )

    progress = Progress([entry["state"] for entry in saved["stages"]], saved["layout"], saved["ended"])
    outline = _outline(progress)
    if saved.get("outline", outline) != outline:
        raise ValueError(f"state_dict is damaged: it was saved as {saved['outline']}, but holds {outline}")
    if not _could_come_about(stages, progress):
        raise ValueError(f"state_dict is damaged: no clip leaves this stream with {outline}")
    return progress.detached()
