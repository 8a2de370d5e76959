"""Write, then rename: a reader finds the old file or the new one, never a part of either."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

SCRATCH_PREFIX = ".dmp-partial-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a place to make a file or folder. Only on success does that become `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


def write_bytes(path: Path, data: bytes) -> None:
    """Replaces a file with `data`."""
    with replacing(path) as scratch:
        scratch.write_bytes(data)
