"""Inputs made from the demo scene, and commands that run in a process of their own."""

import contextlib
import os
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dmp_jax.data import demo
from dmp_jax.media.frames import Frame
from dmp_jax.media.indexed import write_mask
from dmp_jax.media.movie import VideoWriter


class Cost(NamedTuple):
    """Of a command, start-up included."""

    seconds: float
    mebibytes: float


def write_clip(path: Path, frames: int, height: int, period: int = 50) -> np.ndarray:
    """Gives the first mask. The scene's first `period` frames play to and fro to fill `frames`."""
    clip = demo.render(50, height, seed=7)
    scene = [next(clip) for _ in range(min(frames, period))]
    rate = Fraction(24)
    writer = VideoWriter(path, Frame(0, "", rate * 0, scene[0][0]), rate, 1 / rate)
    with contextlib.closing(writer):
        for t in range(frames):
            writer.write(scene[abs((t + period - 1) % (2 * period - 2) - period + 1)][0], t / rate)
    return scene[0][1]


def sectors(mask: np.ndarray, objects: int) -> np.ndarray:
    """The scene's first object, cut into `objects` like a cake."""
    offsets = np.indices(mask.shape) - np.argwhere(mask == 1).mean(0)[:, None, None]
    turns = np.arctan2(*offsets) / (2 * np.pi) % 1
    return ((mask == 1) * (1 + (turns * objects).astype(int) % objects)).astype(np.uint8)


def run(package: str, *words: object, **environment: str) -> Cost:
    """Runs a command of `dmp_jax` or `pathtracker_jax`."""
    command = [sys.executable, "-m", package, *map(str, words)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    begin = time.perf_counter()
    child = subprocess.Popen(command, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Cost(time.perf_counter() - begin, usage.ru_maxrss / 1024)


def track(video: Path, prompt: np.ndarray, *flags: str, **environment: str) -> Cost:
    """`dmp track`, on a mask or on an (N, 2) array of points."""
    if prompt.dtype == np.uint8:
        write_mask(path := video.with_name("mask.png"), prompt)
    else:
        np.savetxt(
            path := video.with_name("points.csv"), prompt, "%.2f", ",", header="x,y", comments=""
        )
    files = video, f"--{path.stem}", path, "--out", video.with_name("out"), "--overwrite"
    return run("dmp_jax", "track", *files, *flags, **environment)
