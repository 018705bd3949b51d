"""The bytes to decode, without the name from which a decoder would guess."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

from sonograd.io._files import File, path_of


class Source:
    """A seekable file, from where it stood when it was handed over."""

    def __init__(self, file: BinaryIO, descriptor: int | None) -> None:
        self._file, self._origin, self.descriptor = file, file.tell(), descriptor
        file.seek(0, os.SEEK_END)
        self.size = max(file.tell() - self._origin, 0)
        #: What the file raised while a decoder, which cannot pass it on, was reading.
        self.error: BaseException | None = None

    def read_at(self, position: int, count: int) -> bytes:
        """``count`` bytes, or fewer at the end."""
        content, count = b"", min(count, self.size - position)
        while len(content) < count and (piece := self._read(position + len(content), count - len(content))):
            content += piece
        return content

    def _read(self, position: int, count: int) -> bytes:
        if self.descriptor is not None:  # libsndfile shares it, so its position must stay
            return os.pread(self.descriptor, count, self._origin + position)
        self._file.seek(self._origin + position)
        return self._file.read(count)

    def rewind(self) -> None:
        """Put the file back where it stood."""
        self._file.seek(self._origin)


class Cursor:
    """A file object over a source, for C code to call: it has a position of its own, and never raises."""

    def __init__(self, source: Source) -> None:
        self._source, self._position, self._end = source, 0, source.size

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._end)[whence], 0)
        return self._position

    def read(self, count: int) -> bytes:
        try:
            content = self._source.read_at(self._position, count)
        except BaseException as error:
            self._source.error, content = self._source.error or error, b""
        self._position += len(content)
        return content


def _can_seek(file: BinaryIO) -> bool:
    try:
        return hasattr(file, "seek") and hasattr(file, "tell") and getattr(file, "seekable", lambda: True)()
    except (AttributeError, OSError):  # a member of a streamed tar file asks a stream that has no answer
        return False


@contextmanager
def open_source(uri: File) -> Iterator[Source]:
    """Open a path or borrow a file object. What cannot seek is read into memory."""
    path = path_of(uri, "read")
    if isinstance(uri, io.TextIOBase):
        raise TypeError("uri must be a path or a binary file object, but got a file in text mode")
    with ExitStack() as stack:
        file = cast(BinaryIO, uri) if path is None else stack.enter_context(open(path, "rb", buffering=0))
        if _can_seek(file):
            source = Source(file, file.fileno() if path is not None and os.name == "posix" else None)
        else:
            source = Source(io.BytesIO(file.read()), None)
        stack.callback(source.rewind)
        try:
            yield source
        except Exception:
            if source.error is None:  # otherwise it is only a consequence
                raise
        if source.error is not None:
            raise source.error
