"""Private paths that stored pickles name, and that no longer exist. Nothing may ever be taken out of these tables."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

#: Each module, and the former ones whose contents it has taken over.
_JOINED = {
    "_runtime.backend": ["_kernels.dispatch"],
    "functional._features": ["functional._centroid", "functional._deltas"],
    "functional._mel": ["functional._cepstrum"],
    "functional._volume": ["functional._noise"],
    "losses._stft": ["losses._bands"],
    "transforms._features": [
        "transforms._centroid",
        "transforms._decibels",
        "transforms._deltas",
        "transforms._normalization",
    ],
    "transforms._filters": ["transforms._convolution", "transforms._emphasis", "transforms._iir"],
    "transforms._pitch": ["transforms._stretch"],
    "transforms._volume": ["transforms._loudness", "transforms._mu_law", "transforms._noise"],
}

#: Classes that have left a module which still exists, and where they are now.
_RENAMED = {("losses._multi_scale_mel", "_Scale"): ("losses._scale", "Scale")}

#: Former modules, and their classes, whose stored instances are no longer read.
_RETIRED = {
    "_core.stft": ["Edges"],
    "streaming._stages": ["Stage", "Overlapping", "Synthesis", "Polyphase", "Recursive"],
}


class Retired:
    """What such an instance is loaded as."""

    def __new__(cls, *fields: Any) -> "Retired":
        return super().__new__(cls)


def keep_old_paths() -> None:
    """Let ``pickle`` find them."""
    for module, former in _JOINED.items():
        sys.modules.update(dict.fromkeys((f"sonograd.{name}" for name in former), import_module(f"sonograd.{module}")))
    for (old_module, old_name), (module, name) in _RENAMED.items():
        setattr(import_module(f"sonograd.{old_module}"), old_name, getattr(import_module(f"sonograd.{module}"), name))
    for name, classes in _RETIRED.items():
        sys.modules[f"sonograd.{name}"] = stand_in = ModuleType(f"sonograd.{name}")
        vars(stand_in).update(dict.fromkeys(classes, Retired))
