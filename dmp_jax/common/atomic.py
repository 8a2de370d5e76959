"""Write, then rename: a reader finds the old file or the new one, never a part of either."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

SCRATCH_PREFIX = ".dmp-partial-"


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A temporary folder from which a file can be renamed into `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as folder:
        yield Path(folder)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a place to make a file or folder. Only on success does that become `path`."""
    with scratch(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


def write_bytes(path: Path, data: bytes) -> None:
    """Replaces a file with `data`."""
    with replacing(path) as new:
        new.write_bytes(data)
