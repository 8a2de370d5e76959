"""Videos to show to people: one file for each trial, which gives nothing of its label away."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
import tqdm

from dmp_jax.common import manifest
from dmp_jax.common.errors import InputError
from dmp_jax.common.tables import read_table, write_table
from dmp_jax.media.frames import Frame
from dmp_jax.media.movie import VideoWriter
from pathtracker_jax.condition import Condition
from pathtracker_jax.data.files import Example
from pathtracker_jax.stimuli import generate

VIDEOS, KEY = "videos", "key.csv"
_HEADER = ["video", "label", "number"]
_CHUNK = 16


def examples(condition: Condition, seed: int, numbers: dict[str, int]) -> Iterator[Example]:
    """The test videos of those numbers, under those names."""
    names = list(numbers)
    for chunk in (names[start : start + _CHUNK] for start in range(0, len(names), _CHUNK)):
        made = generate(condition, seed, np.resize([numbers[x] for x in chunk], _CHUNK), "test")
        yield from map(Example, chunk, np.asarray(made.videos), made.labels.tolist())


def write(
    folder: Path, condition: Condition, seed: int, count: int, zoom: int, rate: Fraction
) -> None:
    """The first `count` test videos. Labels alternate with the number, so the order is shuffled."""
    order = np.random.default_rng(seed).permutation(count).tolist()
    numbers = {f"trial_{k:0{len(str(count))}d}.mp4": x for k, x in enumerate(order, 1)}
    (folder / VIDEOS).mkdir()
    key: list[list] = [_HEADER]
    for name, video, label in tqdm.tqdm(
        examples(condition, seed, numbers), total=count, unit="video", disable=None
    ):
        frames = (frame.repeat(zoom, 0).repeat(zoom, 1) for frame in video)
        first = Frame(0, name, Fraction(0), next(frames))
        movie = VideoWriter(folder / VIDEOS / name, first, rate, 1 / rate, master=True)
        with contextlib.closing(movie):
            movie.write(first.rgb, first.time)
            for t, frame in enumerate(frames, 1):
                movie.write(frame, t / rate)
        key.append([name, label, numbers[name]])
    write_table(folder / KEY, key)


def find(path: Path) -> Path | None:
    """The folder of trials that `path` is, or whose videos or key it is."""
    folder = path.parent if path.name in (VIDEOS, KEY) else path
    return folder if (folder / KEY).exists() else None


def read(folder: Path) -> tuple[Condition, int, dict[str, int]]:
    """What `examples` needs to make a folder's trials again."""
    runs = [run for run in manifest.read(folder).runs if "condition" in run]
    header, *rows = (row for _, row in read_table(folder / KEY))
    if not runs or header[:3] != _HEADER or not all(row[2].isdecimal() for row in rows):
        raise InputError(f"{folder} is not as `pathtracker trials` wrote it")
    return Condition(**runs[-1]["condition"]), runs[-1]["seed"], {x[0]: int(x[2]) for x in rows}
