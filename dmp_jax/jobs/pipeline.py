"""Tracks a video from files to files."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import tqdm

from dmp_jax.common.threads import read_ahead, write_behind
from dmp_jax.export import writer
from dmp_jax.jobs.doubts import Doubts
from dmp_jax.jobs.findings import Findings, Target, join, split
from dmp_jax.jobs.spread import Stretch, origin_of, spread, targets_of
from dmp_jax.media.frames import Frame
from dmp_jax.media.video import Video
from dmp_jax.prompts.timeline import Prompts
from dmp_jax.tracking.result import Tracked
from dmp_jax.tracking.tracker import Tracker


def _tracked(tracker: Tracker, frames: Iterable[Frame], prompts: Prompts) -> Tracked:
    """Steps through `frames`, decoding ahead, and encoding ahead if whole frames are encoded."""
    needed = tracker.needs_features(points=bool(prompts.points))

    def encoded(frame: Frame) -> tuple[Frame, Any]:
        return frame, jax.block_until_ready(tracker.encode(frame.rgb)) if needed else None

    for frame, features in read_ahead(map(encoded, read_ahead(frames))):
        prompt = prompts.at(frame.number, frame.rgb.shape[:2])
        yield frame, tracker.step(frame.rgb, *prompt, features=features)


def _reaching_back(prompts: Prompts, start: int, known: list[Target]) -> dict[int, list[Stretch]]:
    """For each keyframe that also acts on earlier frames, the stretches that it reaches."""
    last: dict[Target, int] = dict.fromkeys(known, start - 1)
    found: dict[int, list[Stretch]] = {}
    for frame in prompts.frames:
        objects = (Target("object", number) for number in prompts.objects(frame))
        for target in (*objects, *(Target("point", x) for x in prompts.points.get(frame, ()))):
            earliest = frame == prompts.frames[0] and not known
            frames = range(frame - 1, last.get(target, start - 1 if earliest else frame), -1)
            rival = origin_of(target) if target in last else None
            if frames:
                stretch = Stretch(target, frames, origin_of(target, frame), rival)
                found.setdefault(frame, []).append(stretch)
            last[target] = frame
    return found


def follow(
    tracker: Tracker,
    video: Video,
    prompts: Prompts,
    start: int = 0,
    end: int | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Tracked:
    """Each frame from `start` to `end` with its result, in order.

    A tracker that is under way goes on. A fresh one also follows its first prompt backwards. So
    does each correction, and results wait on disk until the last of those is in.
    """
    known = targets_of(tracker)
    back = _reaching_back(prompts, start, known)
    if not known:
        tracker.reset(prompts.frames[0])
    forwards = _tracked(tracker, video.frames(tracker.frame, end), prompts)
    if back:
        with contextlib.closing(Findings()) as findings:
            for frame, result in itertools.islice(forwards, max(back) + 1 - tracker.frame):
                findings.put(frame.number, ((origin_of(t), t, x) for t, x in split(result).items()))
                progress()
                if stretches := back.get(frame.number):
                    for _ in spread(tracker.fork(), video, stretches, findings):
                        if stretches[0].rival is None:
                            progress()
            targets = targets_of(tracker)
            for frame in read_ahead(video.frames(start, max(back) + 1)):
                found = {t: x for t in targets if (x := findings.get(t, frame.number))}
                yield frame, join(frame.number, frame.rgb.shape, found)
    for pair in forwards:
        progress()
        yield pair


def write_results(
    tracked: Tracked,
    video: Video,
    folder: Path,
    wanted: Collection[str],
    names: Mapping[int, str] | None = None,
) -> tuple[int, Doubts]:
    """Writes the `wanted` result files into `folder`.

    Returns:
        How many frames there were, and which of them to check.
    """
    first, count, doubts = next(tracked), 0, Doubts()
    with (
        writer.result_files(folder, video, first[0], wanted, names) as write,
        write_behind(write) as submit,
    ):
        for frame, result in itertools.chain([first], tracked):
            submit(frame, result)
            doubts.add(frame.number, result)
            count += 1
    return count, doubts


def track_video(
    tracker: Tracker,
    video: Video,
    prompts: Prompts,
    folder: Path,
    start: int = 0,
    end: int | None = None,
    cutouts: bool = False,
    progress: Callable[[], object] | None = None,
) -> tuple[int, Doubts]:
    """Tracks frames `start` to `end` into `write_results`. Without `progress`, it shows a bar."""
    objects = bool(prompts.has_objects or tracker.ids)
    wanted = writer.names_for(objects, bool(prompts.points or tracker.point_ids), cutouts)
    total = len(range(video.count)[start:end]) if video.count else None
    with tqdm.tqdm(total=total, unit="frame", disable=bool(progress)) as bar:
        tracked = follow(tracker, video, prompts, start, end, progress or bar.update)
        return write_results(tracked, video, folder, wanted, prompts.names)
