"""The order in which people expect files."""

import re
from pathlib import Path


def natural_order(path: Path) -> tuple:
    """A sort key that puts 2 before 10, and ignores case and suffix."""
    parts = re.split(r"([0-9]+)", (path.parent / path.stem).as_posix().casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name
