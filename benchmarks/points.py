"""Checks of the point tracker that `dmp evaluate` does not make. Each prints a few lines.

jhmdb    PCK and the worth of confidence, on the clips that we tuned on and on the others.
animals  Several animals, from a video and a CSV of frame,id,x,y whose ids are ANIMAL_JOINT.
crossing Ten identical animals of 20 pixels that cross in pairs, in a made-up 4K video.
made_up  Writes clips that the refiner was not trained on, for `dmp evaluate tapvid`.
speed    The time for a frame of 480p, beside that of `--refiner none`.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from absl import app, flags
from sklearn.metrics import roc_auc_score

from dmp_jax import PRESETS, Tracker, read_frames
from dmp_jax.common.commands.dispatch import reuse_freed_memory
from dmp_jax.data import demo, layouts, puppets
from dmp_jax.evaluation import jhmdb, tapvid
from dmp_jax.media.frames import encode_jpeg
from dmp_jax.prompts.points_file import read_points

PRESET = flags.DEFINE_enum("preset", "accurate", list(PRESETS), "The tracker.")
REFINER = flags.DEFINE_string("refiner", "shipped", "Its refiner, or none.")
ROOT = flags.DEFINE_string("root", None, "jhmdb: the dataset. made_up: the folder to write.")
VIDEO = flags.DEFINE_string("video", None, "The video to track, or to paint clips from.")
JOINTS = flags.DEFINE_string("joints", None, "animals: the true joints.")
OFF = 8  # Pixels.


def _track(tracker: Tracker, frames: Iterable[np.ndarray], xy: np.ndarray) -> np.ndarray:
    """x, y, visible and confidence, by frame and point."""
    results = tracker.track(frames, points=xy)
    return np.array([np.column_stack([x.points, x.visible, x.point_confidence]) for x in results])


def _summary(clips: list[tuple[np.ndarray, np.ndarray]]) -> str:
    found, truth = (
        np.concatenate([np.vstack(x[1:]) for x in side]) for side in zip(*clips, strict=True)
    )
    error = np.linalg.norm(found[:, :2] - truth, axis=1)
    near, confidence = error[np.isfinite(error)] <= OFF, found[np.isfinite(error), 3]
    return f"{1 - near.mean():.1%} over {OFF} px off, AUC {roc_auc_score(near, confidence):.3f}"


def halves(tracker: Tracker) -> None:
    """We tuned on every other clip, from the first."""
    clips = []
    for _, video, path in layouts.jhmdb(Path(ROOT.value))["test"]:
        truth = layouts.jhmdb_joints(path)
        frames = list(read_frames(video, end=len(truth)))
        start = truth[0].clip(0, np.subtract(frames[0].shape[1::-1], 1))
        clips.append((_track(tracker, frames, start), truth[: len(frames)]))
    for name, part in (("held out", clips[1::2]), ("tuned on", clips[::2]), ("all", clips)):
        scores = jhmdb.pck(part, "kept")
        print(f"{name}: PCK@0.1 {scores[0]:.1f}, PCK@0.2 {scores[1]:.1f}, {_summary(part)}")


def animals(tracker: Tracker) -> None:
    """An animal has swapped in a frame if most of its joints are nearest to another's."""
    marks = read_points(Path(JOINTS.value))
    truth = np.array([[marks[t].get(x, (np.nan,) * 2) for x in marks[0]] for t in sorted(marks)])
    found = _track(tracker, read_frames(VIDEO.value, end=len(truth)), truth[0])
    owners = np.array([str(name).rsplit("_", 1)[0] for name in marks[0]])
    gaps = np.linalg.norm(found[:, :, None, :2] - truth[:, None], axis=-1)
    strayed = owners[np.nanargmin(gaps, -1)] != owners
    swaps = sum((strayed[:, owners == x].mean(1) > 0.5).sum() for x in {*owners})
    print(f"{_summary([(found, truth)])}, {swaps} swapped animal-frames")


def crossing(tracker: Tracker, count: int = 40, seeds: int = 2) -> None:
    """The video's first frame is the ground. Each pair meets in the middle frame."""
    ground = cv2.resize(next(read_frames(VIDEO.value)), (3840, 2160))
    animal = cv2.ellipse(
        np.zeros((41, 41, 4), np.uint8), (20, 20), (10, 5), 0, 0, 360, (170, 110, 50, 255), -1
    )
    cv2.circle(animal, (27, 20), 3, (40, 30, 20, 255), -1)

    def film(paths: np.ndarray, headings: np.ndarray) -> Iterator[np.ndarray]:
        for places in paths:
            frame = ground.copy()
            for xy, heading in zip(places, headings, strict=True):
                matrix = cv2.getRotationMatrix2D((20, 20), -np.degrees(heading), 1)
                matrix[:, 2] += xy % 1
                rgba, (x, y) = cv2.warpAffine(animal, matrix, (41, 41)), xy.astype(int) - 20
                part = frame[y : y + 41, x : x + 41]
                part[:] = (part * (1 - rgba[..., 3:] / 255) + rgba[..., :3]).clip(0, 255)
            yield frame

    for rng in map(np.random.default_rng, range(seeds)):
        headings = (rng.uniform(0, 7, (5, 1)) + rng.uniform(1, np.pi, (5, 1)) * (0, 1)).ravel()
        speeds = rng.uniform(4, 14, (10, 1)) * np.column_stack([np.cos(headings), np.sin(headings)])
        meetings = rng.uniform((600, 500), (3200, 1600), (5, 2)).repeat(2, 0)
        times = np.arange(count)[:, None, None] - count // 2
        paths = meetings + 2 * rng.normal(size=(10, 2)) + speeds * times
        last = _track(tracker, film(paths, headings), paths[0])[-1, :, :2]
        print(f"{(np.linalg.norm(last - paths[-1], axis=1) < OFF).sum()} of 10 keep their identity")


def made_up(_: Tracker, clips: int = 12, count: int = 24) -> None:
    """Give a video that is not among those of the training."""
    frames = itertools.islice(read_frames(VIDEO.value), 0, 240, 4)
    examples = [{"name": VIDEO.value, "frames": [encode_jpeg(x) for x in frames]}]
    Path(ROOT.value).mkdir(parents=True, exist_ok=True)
    for index in range(clips):
        rng = np.random.default_rng((2**31, index))  # No seed of `dmp train` is so large.
        clip = puppets.make_clip(rng, tapvid.SIDE, examples, range(count), 32)
        points = (clip.poses[..., :2].swapaxes(0, 1) + 0.5) / tapvid.SIDE
        np.savez(
            Path(ROOT.value, f"{index}"), video=clip.rgb, points=points, occluded=~clip.visible.T
        )


def speed(tracker: Tracker) -> None:
    """The two take turns. Each is timed over whole rounds of `match_every` frames."""
    every, rivals = tracker.config.match_every, (tracker, Tracker(PRESET.value, refiner="none"))
    frames = [rgb for rgb, _ in demo.render(1 + 3 * every, 480)]
    for count in (15, 2000):
        xy = np.random.default_rng(0).random((count, 2)) * np.subtract(frames[0].shape[1::-1], 1)
        runs, seconds = [x.track(frames, points=xy) for x in rivals], np.zeros((len(frames), 2))
        for index in np.ndindex(seconds.shape):
            begin = time.perf_counter()
            next(runs[index[1]])
            seconds[index] = time.perf_counter() - begin
        ours, theirs = 1e3 * seconds[1 + every :].mean(0)
        print(f"{count} points: {ours:.0f} ms; refiner none: {theirs:.0f} ms; {ours / theirs:.2f}x")


PARTS = {"jhmdb": halves} | {x.__name__: x for x in (animals, crossing, made_up, speed)}


def main(words: list[str]) -> None:
    """Runs the parts that are named."""
    if not words[1:] or {*words[1:]} - {*PARTS}:
        raise app.UsageError(f"name some of {', '.join(PARTS)}")
    tracker = Tracker(PRESET.value, refiner=REFINER.value)
    for part in words[1:]:
        PARTS[part](tracker)


if __name__ == "__main__":
    reuse_freed_memory()
    app.run(main)
