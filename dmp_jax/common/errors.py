"""The one exception that stands for a problem the user can fix."""


class InputError(ValueError):
    """A file, flag or argument is unusable. The message is one line that names the cause."""


def first_line(error: BaseException) -> str:
    """The gist of another library's exception, fit for a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def size_of(shape: tuple[int, ...]) -> str:
    """An array's shape as people write an image size."""
    return f"{shape[1]}x{shape[0]}"
