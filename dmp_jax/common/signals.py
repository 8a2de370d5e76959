"""The signals that ask a process to stop: Ctrl-C, `kill`, and a terminal that closes."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
STOPS = tuple(getattr(signal, name) for name in _NAMES if hasattr(signal, name))


class Stopped(KeyboardInterrupt):
    """What any of them raises in a command, so that it cleans up as after Ctrl-C."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def handled(handler: Callable[[int], object]) -> Iterator[None]:
    """Calls `handler` with each one's number. One that is ignored, as under nohup, stays so."""
    usual = {number: signal.getsignal(number) for number in STOPS}
    if threading.current_thread() is not threading.main_thread():
        usual = {}  # No other thread gets signals.
    try:
        for number in (number for number in usual if usual[number] != signal.SIG_IGN):
            signal.signal(number, lambda number, _: handler(number))
        yield
    finally:
        for number, before in usual.items():
            signal.signal(number, signal.SIG_DFL if before is None else before)


def raising() -> contextlib.AbstractContextManager[None]:
    """Turns the first signal into `Stopped`. After that, only Ctrl-C cuts the clean-up short."""
    seen: list[int] = []

    def stop(number: int) -> None:
        seen.append(number)
        if len(seen) == 1 or number == signal.SIGINT:
            raise Stopped(number)

    return handled(stop)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Holds a signal back until the block is done."""
    seen: list[int] = []
    with handled(seen.append):
        yield
    if seen:
        signal.raise_signal(seen[0])
