"""Writing a file so that it is either whole or as it was."""

import errno
import io
import os
import stat
from contextlib import suppress
from typing import Any

#: Names of files that are open already. Whoever holds one would not see a file put in its place.
_DESCRIPTORS = ("/dev/fd/", "/dev/stdout", "/dev/stderr", "/proc/")


def _inherit(path: str, old: os.stat_result) -> None:
    """Take over the owner, group and permissions, as far as the user and the file system may."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(OSError):
        os.chmod(path, stat.S_IMODE(old.st_mode))


def _write_beside(target: str, content: bytes, old: os.stat_result | None) -> None:
    if old is not None:
        os.close(os.open(target, os.O_WRONLY))  # a rename would go past a file's write protection
    draft = os.path.join(os.path.dirname(target), f".sonograd-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(content)
            if old is not None:  # after a power cut, the rename may have reached the disk before the content
                file.flush()
                os.fsync(file.fileno())
        if old is not None:
            _inherit(draft, old)
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.remove(draft)
        raise


def _fill(path: str, content: bytes) -> None:
    """An empty file has nothing to lose, and may be a temporary one that its owner holds open."""
    try:
        with open(path, "wb") as file:
            file.write(content)
    except BaseException:
        with suppress(OSError):
            os.truncate(path, 0)
        raise


def _destination(path: str) -> str:
    """Follow links, and leave the rest to the system: ``realpath`` would tidy a path that ``open`` refuses."""
    while os.path.islink(path):
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return path


def write_all(file: Any, content: bytes) -> None:
    """A file without a buffer may take only a part at a time. Others may take all, and return no count."""
    rest: bytes | memoryview = content
    while rest and ((count := file.write(rest)) is not None or isinstance(file, io.RawIOBase)):
        if not count:
            raise OSError(errno.EIO, f"the file object took only {len(content) - len(rest)} of {len(content)} bytes")
        rest = memoryview(rest)[count:]


def replace(path: str, content: bytes) -> None:
    """Write beside the file that ``path`` leads to, then rename. A device, a pipe or an empty file is written to."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    try:
        if old and (not old.st_size or not stat.S_ISREG(old.st_mode) or os.path.abspath(path).startswith(_DESCRIPTORS)):
            _fill(path, content)
        else:
            _write_beside(_destination(path), content, old)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None  # the caller has never heard of the draft
