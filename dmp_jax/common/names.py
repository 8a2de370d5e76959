"""The order in which people expect files, and the numbers in their names."""

import re
from pathlib import Path


def natural_order(path: Path) -> tuple:
    """A sort key that puts 2 before 10, and ignores case and suffix."""
    parts = re.split(r"([0-9]+)", (path.parent / path.stem).as_posix().casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def number_in(name: str) -> int | None:
    """The number in a name: of several, the one with the most digits."""
    runs = sorted(re.findall("[0-9]+", name), key=len)
    return int(runs[-1]) if runs and (len(runs) == 1 or len(runs[-2]) < len(runs[-1])) else None
