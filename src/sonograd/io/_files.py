"""What loading and saving accept as a file."""

import os
from typing import BinaryIO, TypeAlias

from sonograd._core.checks import check_choice

File: TypeAlias = str | os.PathLike[str] | BinaryIO


def path_of(uri: File, method: str) -> str | None:
    """The path that ``uri`` is, or ``None`` if it is a file object that has ``method``."""
    if isinstance(uri, (str, bytes, os.PathLike)):
        return os.fsdecode(uri)
    if not hasattr(uri, method):
        raise TypeError(f"uri must be a path or a binary file object, but got {type(uri).__name__}")
    return None


def describe(uri: File) -> str:
    """How a message refers to the file."""
    name = uri if isinstance(uri, (str, bytes, os.PathLike)) else getattr(uri, "name", None)
    return repr(os.fsdecode(name)) if isinstance(name, (str, bytes, os.PathLike)) else "the file object"


def check_backend(backend: str | None) -> None:
    """Accept the names of torchaudio's backends, which make no difference here."""
    if backend is not None:
        check_choice("backend", backend, ["soundfile", "ffmpeg", "sox"])
