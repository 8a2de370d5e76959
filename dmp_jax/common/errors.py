"""Problems that the user can fix."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """A file, flag or argument is unusable. The message is one line that names the cause."""


class InputWarning(UserWarning):
    """Part of an input was damaged or left unused. The message is one line that names it."""


@contextlib.contextmanager
def blaming(source: object) -> Iterator[None]:
    """Puts `source` before the message of an `InputError` that does not know its file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def first_line(error: BaseException) -> str:
    """The gist of another library's exception, fit for a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def size_of(shape: tuple[int, ...]) -> str:
    """An array's shape as people write an image size."""
    return f"{shape[1]}x{shape[0]}"
