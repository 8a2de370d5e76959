"""Lets decoding and writing run beside tracking, a bounded number of frames away from it."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_DEPTH = 3


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, produced by another thread. None must not be one of them."""
    source = iter(items)
    with ThreadPoolExecutor(1) as thread:
        pending = collections.deque(thread.submit(next, source, None) for _ in range(_DEPTH))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, source, None))
            yield item


@contextlib.contextmanager
def write_behind(write: Callable[..., Any]) -> Iterator[Callable[..., None]]:
    """Gives a stand-in that runs `write` in another thread, in order, and raises its errors."""
    pending: collections.deque[Future] = collections.deque()

    def submit(*args: Any) -> None:
        pending.append(thread.submit(write, *args))
        if len(pending) > _DEPTH:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as thread:
        yield submit
        for future in pending:
            future.result()
