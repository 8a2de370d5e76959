"""Turns a long sequence round, in flat memory."""

import pickle
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def reversed_on_disk(items: Iterable[T]) -> Iterator[T]:
    """The items, last first.

    They wait in a temporary file without a name. So no one else can write what is unpickled, and
    nothing is left behind, however the process ends.
    """
    with tempfile.TemporaryFile() as file:
        sizes = [file.write(zlib.compress(pickle.dumps(item), 1)) for item in items]
        end = file.tell()
        for size in reversed(sizes):
            file.seek(end := end - size)
            yield pickle.loads(zlib.decompress(file.read(size)))
