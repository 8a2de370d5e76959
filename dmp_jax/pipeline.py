"""Tracks a video from files to files."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tqdm
from jaxtyping import UInt8

from dmp_jax.io.frames import Frame
from dmp_jax.io.masks import write_mask
from dmp_jax.io.overlap import read_ahead, write_behind
from dmp_jax.io.results import result_files
from dmp_jax.io.video import Video
from dmp_jax.tracker import Result, Tracker


def _follow(
    tracker: Tracker, frames: Iterable[Frame], mask: UInt8[np.ndarray, "H W"]
) -> Iterator[tuple[Frame, Result]]:
    """Each frame with its result, decoding ahead. `mask` belongs to the first frame."""
    tracker.reset()
    for number, frame in enumerate(read_ahead(frames)):
        yield frame, tracker.step(frame.rgb, None if number else mask)


def track_masks(
    tracker: Tracker, video: Video, mask: UInt8[np.ndarray, "H W"], folder: Path
) -> None:
    """Writes only `folder/<frame>.png`, as a benchmark needs."""
    folder.mkdir(parents=True)
    with write_behind(write_mask) as submit:
        for frame, result in _follow(tracker, video.frames(), mask):
            submit(folder / f"{frame.name}.png", result.mask)


def track_video(
    tracker: Tracker,
    video: Video,
    mask: UInt8[np.ndarray, "H W"],
    folder: Path,
    start: int = 0,
    end: int | None = None,
) -> int:
    """Writes the result files of frames `start` to `end` into `folder`, and counts the frames."""
    results = _follow(tracker, video.frames(start, end), mask)
    total = len(range(video.count)[start:end]) if video.count else None
    with contextlib.ExitStack() as stack:
        first = next(results)
        write = stack.enter_context(result_files(folder, video, first[0]))
        submit = stack.enter_context(write_behind(write))
        bar = stack.enter_context(tqdm.tqdm(total=total, unit="frame"))
        count = 0
        for frame, result in itertools.chain([first], results):
            submit(frame, result.mask, result.confidence)
            bar.update()
            count += 1
    return count
