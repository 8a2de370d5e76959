"""Runs `dmp track` on the demo scene, in a process of its own."""

import contextlib
import os
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

from dmp_jax import demo
from dmp_jax.io.container import VideoWriter
from dmp_jax.io.frames import Frame
from dmp_jax.io.masks import write_mask


def write_clip(folder: Path, frames: int, height: int) -> None:
    """Writes `clip.mp4` and `mask.png`. The scene plays forwards and backwards to fill `frames`."""
    scene = list(demo.render(50, height))
    write_mask(folder / "mask.png", scene[0][1])
    rate = Fraction(24)
    writer = VideoWriter(folder / "clip.mp4", Frame(0, "", rate * 0, scene[0][0]), rate, 1 / rate)
    with contextlib.closing(writer):
        for t in range(frames):
            writer.write(scene[49 - abs(t % 98 - 49)][0], t / rate)


def track(folder: Path, *flags: str) -> tuple[float, float]:
    """The command's wall time in seconds, start-up included, and its peak memory in MiB."""
    files = [folder / "clip.mp4", "--mask", folder / "mask.png", "--out", folder / "out"]
    command = [sys.executable, "-m", "dmp_jax", "track", *map(str, files), "--overwrite", *flags]
    begin = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - begin, usage.ru_maxrss / 1024
