"""The training loop: any task, on any number of devices and hosts, resumed by default."""

import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import tqdm

from dmp_jax.common import signals
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.training.config import LoopConfig
from dmp_jax.training.curves import Curves
from dmp_jax.training.step import (
    Batch,
    Task,
    TrainState,
    initial_state,
    make_optimiser,
    make_step,
    replicate,
    shard,
)
from dmp_jax.training.workdir import Workdir

_FREE_TO_CHANGE = ("save_minutes", "log_every")


def check_loop(config: LoopConfig) -> None:
    """Refuses settings that cannot run on these devices."""
    check(config)
    if config.batch % jax.device_count():
        raise InputError(
            f"a batch of {config.batch} does not divide among {jax.device_count()} devices: "
            "set --batch to a multiple"
        )


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns a signal into a request to save and stop. After one, Ctrl-C stops at once."""
    requested = threading.Event()

    def request(number: int) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    with signals.handled(request):
        yield requested


def train(
    task: Task,
    batches: Callable[[int], Iterator[Batch]],
    config: LoopConfig,
    workdir: Workdir,
    data: dict[str, Any],
) -> TrainState:
    """Trains up to `config.steps`, or until a signal asks for a stop.

    Args:
        task: The model and its loss.
        batches: Gives this host's batches from a step onwards.
        config: The optimiser and the schedule.
        workdir: Where checkpoints go. If it has one, training goes on from there.
        data: Identifies the data, so that resuming on other data is refused.

    Returns:
        The state that was saved last, as NumPy arrays.
    """
    check_loop(config)
    loop = {k: v for k, v in dataclasses.asdict(config).items() if k not in _FREE_TO_CHANGE}
    workdir.record(task.settings() | loop | data)
    optimiser = make_optimiser(config)
    fresh = jax.jit(partial(initial_state, task, optimiser, config.seed))
    saved = workdir.restore(fresh.eval_shape()) or jax.device_get(fresh())
    start, leader = int(saved.step), jax.process_index() == 0
    if start == config.steps:
        return saved

    step = make_step(task, optimiser, config.seed)
    state, frozen = replicate((saved, task.frozen))
    curves = Curves(workdir.store, start) if leader else None
    bar = tqdm.tqdm(total=config.steps, initial=start, unit="step", disable=not leader)
    unread: list[tuple[int, Any]] = []
    window: list[dict[str, float]] = []

    def read_report() -> np.ndarray:
        number, report = unread.pop(0)
        report = jax.device_get(report)
        window.append({name: float(value) for name, value in report.metrics.items()})
        if not all(map(math.isfinite, window[-1].values())):
            raise diverged(number)
        if number % config.log_every == 0 or number == config.steps:
            means = {name: float(np.mean([m[name] for m in window])) for name in window[0]}
            window.clear()
            bar.set_postfix(loss=f"{means['loss']:.4f}", refresh=False)
            if curves:
                curves.scalars(number, means)
        bar.update()
        return report.requests

    def diverged(number: int) -> InputError:
        kept = f"the checkpoint of step {saved.step} is kept" if saved.step else "nothing was saved"
        return InputError(f"the loss or the weights are not finite at step {number}; {kept}")

    with bar, _stop_requests() as stop_requested:
        due = time.monotonic() + 60 * config.save_minutes
        for number, batch in zip(range(start + 1, config.steps + 1), batches(start), strict=False):
            flags = [stop_requested.is_set(), leader and time.monotonic() >= due]
            flags_by_device = np.tile(np.array(flags, np.int32), (jax.local_device_count(), 1))
            state, report, pictures = step(state, frozen, shard(batch), flags_by_device)
            unread.append((number, report))
            # Reading the step before this one keeps the devices busy while the host works.
            stop, save = read_report() if len(unread) > 1 else (0, 0)
            if not (stop or save or number == config.steps):
                continue
            stop = stop or read_report()[0]
            while unread:
                read_report()
            latest = jax.tree.map(np.array, state)
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(latest)):
                raise diverged(number)
            saved = latest
            if curves:
                workdir.save(saved, task.export(saved.variables))
                for tag, picture in pictures.items():
                    curves.picture(number, tag, np.asarray(picture)[0])
                curves.publish()
            due = time.monotonic() + 60 * config.save_minutes
            if stop:
                break
    return saved
