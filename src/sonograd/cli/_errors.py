"""Faults that are the user's to mend, which get one line and no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from sonograd._runtime.backend import current_backend


class UsageError(Exception):
    """A wrong call. The message is ready to print."""


def first_line(error: BaseException) -> str:
    """The gist of an exception."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def blamed_on_user(prefix: str = "") -> Iterator[None]:
    """Turn whatever goes wrong with something that the user named into a :class:`UsageError`."""
    try:
        yield
    except SystemExit as error:
        reason = first_line(error) if isinstance(error.code, str) else f"the code called sys.exit({error.code})"
        raise UsageError(prefix + reason) from error
    except Exception as error:
        raise UsageError(prefix + first_line(error)) from error


def checked_backend() -> str:
    """The backend, which the user may have chosen in the environment."""
    with blamed_on_user():
        return current_backend()
