"""Times rivals in turns, so that a busy moment of the machine hits them all."""

import time
from collections.abc import Callable

import jax
import numpy as np
import torch

from dmp_jax.training import step
from dmp_jax.training.config import LoopConfig

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def race(rivals: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each rival's best time in seconds, after one call to warm up."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, run in rivals.items():
            begin = time.perf_counter()
            jax.block_until_ready(run())
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - begin)
    return {name: min(values[1:]) for name, values in times.items()}


def our_step(task: step.Task, config: LoopConfig, batch: step.Batch) -> Callable[[], object]:
    """A function that takes one more step of the training loop, on the same batch."""
    optimiser = step.make_optimiser(config)
    state = step.replicate(jax.jit(lambda: step.initial_state(task, optimiser, 0))())
    mapped, flags = (
        step.make_step(task, optimiser, 0),
        np.zeros((jax.local_device_count(), 2), "i4"),
    )

    def run() -> object:
        nonlocal state
        state, *_ = mapped(state, task.frozen, step.shard(batch), flags)
        return state

    return run


def report(what: str, ours: float, theirs: float, peer: str) -> None:
    """Prints one comparison."""
    print(
        f"{what}: {1e3 * ours:.1f} ms; {peer}: {1e3 * theirs:.1f} ms; {theirs / ours:.2f}x",
        flush=True,
    )
