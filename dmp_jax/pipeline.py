"""Tracks a video from files to files."""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tqdm

from dmp_jax.io import results
from dmp_jax.io.frames import Frame
from dmp_jax.io.overlap import read_ahead, write_behind
from dmp_jax.io.prompts import Prompts
from dmp_jax.io.video import Video
from dmp_jax.result import Result
from dmp_jax.tracker import Tracker

_ARRAYS = ("mask", "points", "visible", "point_confidence")


def follow(
    tracker: Tracker,
    video: Video,
    prompts: Prompts,
    start: int = 0,
    end: int | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Iterator[tuple[Frame, Result]]:
    """Each frame from `start` to `end` with its result, in order, decoding and encoding ahead.

    What the first prompt marks is also tracked backwards. Those results wait on disk.
    """
    first = prompts.frames[0]

    def encoded(frame: Frame) -> tuple[Frame, Any]:
        return frame, jax.block_until_ready(tracker.encode(frame.rgb))

    def step(frame: Frame, features: Any) -> Result:
        prompt = prompts.at(frame.number, frame.rgb.shape[:2])
        result = tracker.step(frame.rgb, *prompt, features=features)
        if frame.number != first:
            progress()
        return result

    with tempfile.TemporaryDirectory(prefix="dmp-") as scratch:
        tracker.reset()
        earlier = video.backwards(start, first + 1) if first > start else ()
        for frame, features in read_ahead(map(encoded, read_ahead(earlier))):
            result = step(frame, features)
            arrays = {name: getattr(result, name) for name in _ARRAYS}
            values = list(result.confidence.values())
            np.savez_compressed(Path(scratch, str(frame.number)), confidence=values, **arrays)
        tracker.reset()
        progress()
        frames = read_ahead(video.frames(start, end))
        for frame, features in read_ahead(
            (x, None) if x.number < first else encoded(x) for x in frames
        ):
            if frame.number >= first:
                yield frame, step(frame, features)
                continue
            with np.load(Path(scratch, f"{frame.number}.npz")) as kept:
                confidence = dict(zip(result.confidence, kept["confidence"].tolist(), strict=True))
                arrays = {name: kept[name] for name in _ARRAYS}
            yield frame, dataclasses.replace(result, confidence=confidence, **arrays)


def track_video(
    tracker: Tracker,
    video: Video,
    prompts: Prompts,
    folder: Path,
    start: int = 0,
    end: int | None = None,
    cutouts: bool = False,
) -> int:
    """Writes the result files of frames `start` to `end` into `folder`, and counts the frames."""
    wanted = [results.MASKS, results.OBJECTS, *[results.CUTOUTS] * cutouts] * bool(prompts.masks)
    wanted += [results.POINTS] * bool(prompts.points)
    total = len(range(video.count)[start:end]) if video.count else None
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(tqdm.tqdm(total=total, unit="frame"))
        tracked = follow(tracker, video, prompts, start, end, bar.update)
        first = next(tracked)
        write = stack.enter_context(results.result_files(folder, video, first[0], wanted))
        submit = stack.enter_context(write_behind(write))
        count = 0
        for frame, result in itertools.chain([first], tracked):
            submit(frame, result)
            count += 1
    return count
