"""Tracks a video from files to files."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import tqdm

from dmp_jax.common.spool import reversed_on_disk
from dmp_jax.common.threads import read_ahead, write_behind
from dmp_jax.export import writer
from dmp_jax.jobs.doubts import Doubts
from dmp_jax.media.frames import Frame
from dmp_jax.media.video import Video
from dmp_jax.prompts.timeline import Prompts
from dmp_jax.tracking.result import Result, Tracked
from dmp_jax.tracking.tracker import Tracker


def _tracked(tracker: Tracker, frames: Iterable[Frame], prompts: Prompts) -> Tracked:
    """Steps through `frames`, decoding ahead, and encoding ahead if whole frames are encoded."""
    needed = tracker.needs_features(points=bool(prompts.points))

    def encoded(frame: Frame) -> tuple[Frame, Any]:
        return frame, jax.block_until_ready(tracker.encode(frame.rgb)) if needed else None

    for frame, features in read_ahead(map(encoded, read_ahead(frames))):
        prompt = prompts.at(frame.number, frame.rgb.shape[:2])
        yield frame, tracker.step(frame.rgb, *prompt, features=features)


def _before(
    tracker: Tracker, video: Video, prompts: Prompts, start: int, progress: Callable[[], object]
) -> Tracked:
    """The frames from `start` to the first prompt. They are tracked backwards, and wait on disk."""
    first = prompts.frames[0]

    def backwards() -> Iterator[Result]:
        for frame, result in _tracked(tracker, video.backwards(start, first + 1), prompts):
            if frame.number != first:
                progress()
                yield dataclasses.replace(result, frame=frame.number, patches={})

    for result, frame in zip(
        reversed_on_disk(backwards()), read_ahead(video.frames(start, first)), strict=True
    ):
        yield frame, result


def follow(
    tracker: Tracker,
    video: Video,
    prompts: Prompts,
    start: int = 0,
    end: int | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Tracked:
    """Each frame from `start` to `end` with its result, in order.

    A tracker that is under way goes on. A fresh one also follows its first prompt backwards.
    """
    if not (tracker.ids or tracker.point_ids):
        if prompts.frames[0] > start:
            yield from _before(tracker, video, prompts, start, progress)
        tracker.reset(start := prompts.frames[0])
    for pair in _tracked(tracker, video.frames(start, end), prompts):
        progress()
        yield pair


def track_video(
    tracker: Tracker,
    video: Video,
    prompts: Prompts,
    folder: Path,
    start: int = 0,
    end: int | None = None,
    cutouts: bool = False,
) -> tuple[int, Doubts]:
    """Writes the result files of frames `start` to `end` into `folder`.

    Returns:
        How many frames there were, and which of them to check.
    """
    objects = bool(prompts.masks or prompts.boxes or tracker.ids)
    wanted = writer.names_for(objects, bool(prompts.points or tracker.point_ids), cutouts)
    total = len(range(video.count)[start:end]) if video.count else None
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(tqdm.tqdm(total=total, unit="frame"))
        tracked = follow(tracker, video, prompts, start, end, bar.update)
        first = next(tracked)
        write = stack.enter_context(writer.result_files(folder, video, first[0], wanted))
        submit = stack.enter_context(write_behind(write))
        count, doubts = 0, Doubts()
        for frame, result in itertools.chain([first], tracked):
            submit(frame, result)
            doubts.add(frame.number, result)
            count += 1
    return count, doubts
