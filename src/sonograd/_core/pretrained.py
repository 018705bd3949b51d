"""Recognising Hugging Face's ``from_pretrained``, which loads a model without calling any hook of its modules.

From transformers 5 on, it builds the model on the meta device, and then treats each buffer in one of two ways:

- One that the checkpoint has is read as an attribute, to compare the shapes. The stored tensor is then marked with
  ``_is_hf_initialized`` and assigned.
- To any other it assigns unwritten memory, and leaves it to the model's author to fill that.

Nothing about unwritten memory tells it from a table that a user assigns. So this looks at who assigns it.
"""

import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor


def is_loading() -> bool:
    """Whether it is transformers that gets or sets the attribute, in the hook that calls this."""
    if torch.compiler.is_compiling():
        return False
    frame = sys._getframe(1)
    while frame.f_code.co_name in ("__getattr__", "__setattr__") and frame.f_back is not None:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("transformers.")


def is_stored(value: Tensor) -> bool:
    """Whether what transformers assigns comes from the checkpoint."""
    return getattr(value, "_is_hf_initialized", False)


class _AnyOf:
    """Differs from a shape only if that is none of these."""

    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        self._shapes = shapes

    def __ne__(self, shape: object) -> bool:
        return shape not in self._shapes

    def __repr__(self) -> str:
        return " or ".join(map(str, self._shapes))


def taking_any_of(shapes: Sequence[Sequence[int]]) -> Any:
    """What to show transformers in place of a buffer that checkpoints hold in several shapes."""
    return SimpleNamespace(shape=_AnyOf(shapes))
