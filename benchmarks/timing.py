"""Times rivals in turns, so that a busy moment of the machine hits them all."""

import time
from collections.abc import Callable

import jax
import torch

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


def report(what: str, ours: float, theirs: float, peer: str) -> None:
    """Prints one comparison."""
    print(
        f"{what}: {1e3 * ours:.1f} ms; {peer}: {1e3 * theirs:.1f} ms; {theirs / ours:.1f}x",
        flush=True,
    )
