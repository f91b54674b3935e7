"""Errors that users see as one message, without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

_FIELD = re.compile(r"[\w.-]+: ")


class WavemakeError(Exception):
    """A failure whose message says all that a user needs."""


class InputError(WavemakeError, ValueError):
    """A fault in a file, config or argument that the user supplied."""


@contextmanager
def about(subject: str | PathLike[str], joiner: str = ": ") -> Iterator[None]:
    """Put a file or field name in front of any input error raised inside.

    With the joiner ".", a message that starts with a field's name continues the path to that field.
    """
    try:
        yield
    except InputError as error:
        message = str(error)
        raise InputError(f"{subject}{joiner if _FIELD.match(message) else ': '}{message}") from None


@contextmanager
def reading(path: str | PathLike[str], kind: str) -> Iterator[None]:
    """Report any failure of a library's reader as a fault of the file that it was given."""
    with about(path):
        try:
            yield
        except (WavemakeError, MemoryError):
            raise
        except FileNotFoundError as error:
            raise InputError(f"no such file: {error.filename}" if error.filename else "no such file") from None
        except Exception as error:
            raise InputError(f"cannot be read as {kind}: {str(error) or type(error).__name__}") from None
