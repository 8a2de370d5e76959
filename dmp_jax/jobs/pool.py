"""Shares videos among the devices, each with a tracker of its own on the same weights."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import jax

from dmp_jax.tracking.tracker import Tracker

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


@contextlib.contextmanager
def on_every_device(
    tracker: Tracker,
    jobs: Sequence[Job],
    work: Callable[[Job, Tracker, Callable[[], None]], Outcome],
) -> Iterator[Iterator[Outcome]]:
    """Gives the outcomes of `work` as they come, one job at a time on each device.

    `work` gets a fresh tracker, and a function to call for each frame. That one raises once the
    block is left, so that an error or Ctrl-C does not wait for the other videos.
    """
    devices = jax.local_devices()[: max(1, len(jobs))]
    idle: queue.SimpleQueue = queue.SimpleQueue()
    for device in devices:
        idle.put((device, tracker.copy(device)))
    left = threading.Event()

    def check() -> None:
        if left.is_set():
            raise KeyboardInterrupt

    def run(job: Job) -> Outcome:
        device, ours = idle.get()
        try:
            check()
            ours.reset()
            with jax.default_device(device):
                return work(job, ours, check)
        finally:
            idle.put((device, ours))

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            yield (x.result() for x in as_completed([pool.submit(run, job) for job in jobs]))
        finally:
            left.set()
