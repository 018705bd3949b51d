"""What counts as a file, and its bytes without the name from which a decoder would guess."""

import copy
import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, TypeAlias

import torch

from sonograd.io._callbacks import raising_dropped

File: TypeAlias = str | os.PathLike[str] | BinaryIO
Readable: TypeAlias = File | bytes | bytearray | memoryview | torch.Tensor


def _is_path(uri: object) -> bool:
    """Encoded audio has null bytes, which no path has."""
    return isinstance(uri, (str, os.PathLike)) or (isinstance(uri, bytes) and 0 < len(uri) < 4096 and 0 not in uri)


def path_of(uri: Any, method: str) -> str | None:
    """The path that ``uri`` is, or ``None`` if it is a file object that has ``method``."""
    if not _is_path(uri) and not hasattr(uri, method):
        raise TypeError(f"uri must be a path or a binary file object, but got {type(uri).__name__}")
    return os.fsdecode(uri) if _is_path(uri) else None


def describe(uri: Any) -> str:
    """How a message refers to the file."""
    name: Any = uri if _is_path(uri) else getattr(uri, "name", None)
    return repr(os.fsdecode(name)) if _is_path(name) else "the file object"


class Source:
    """A stretch of a seekable file, at first from where it stood when it was handed over."""

    def __init__(self, file: BinaryIO, descriptor: int | None, dropped: list[BaseException]) -> None:
        self._file, self.origin, self.descriptor, self.dropped = file, file.tell(), descriptor, dropped
        file.seek(0, os.SEEK_END)
        self.size = max(file.tell() - self.origin, 0)

    def part(self, start: int, stop: int | None = None) -> "Source":
        part = copy.copy(self)
        part.origin += start
        part.size = max((self.size if stop is None else min(stop, self.size)) - start, 0)
        return part

    def read_at(self, position: int, count: int) -> bytes:
        """``count`` bytes, or fewer at the end."""
        content, count = b"", min(count, self.size - position)
        while len(content) < count and (piece := self._read(position + len(content), count - len(content))):
            content += piece
        return content

    def _read(self, position: int, count: int) -> bytes:
        if self.descriptor is not None:  # libsndfile shares it, so its position must stay
            return os.pread(self.descriptor, count, self.origin + position)
        self._file.seek(self.origin + position)
        return self._file.read(count)


class Cursor:
    """A file object over a source, for C code to call. It has a position of its own, and ends at any exception."""

    def __init__(self, source: Source) -> None:
        self._source, self._position, self._end = source, 0, source.size

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._end)[whence], 0)
        return self._position

    def read(self, count: int) -> bytes:
        if not self._source.dropped:
            try:
                content = self._source.read_at(self._position, count)
                self._position += len(content)
                return content
            except BaseException as error:
                self._source.dropped.append(error)
        self._position = self._end  # libsndfile would ask for ever for bytes that it knows to be there
        return b""


def _can_seek(file: BinaryIO) -> bool:
    try:
        return hasattr(file, "seek") and hasattr(file, "tell") and getattr(file, "seekable", lambda: True)()
    except (AttributeError, OSError):  # a member of a streamed tar file asks a stream that has no answer
        return False


@contextmanager
def open_source(uri: Any) -> Iterator[Source]:
    """Open a path or borrow a file object. What cannot seek is read into memory."""
    if isinstance(uri, torch.Tensor) and uri.dtype == torch.uint8:
        uri = io.BytesIO(uri.cpu().numpy().tobytes())
    elif isinstance(uri, (bytes, bytearray, memoryview)) and not _is_path(uri):
        uri = io.BytesIO(uri)
    path = path_of(uri, "read")
    if isinstance(uri, io.TextIOBase):
        raise TypeError("uri must be a path or a binary file object, but got a file in text mode")
    with raising_dropped() as dropped, ExitStack() as stack:
        file = uri if path is None else stack.enter_context(open(path, "rb", buffering=0))
        if not _can_seek(file):
            file, path = io.BytesIO(file.read()), None
        stack.callback(file.seek, file.tell())
        yield Source(file, file.fileno() if path is not None and os.name == "posix" else None, dropped)
