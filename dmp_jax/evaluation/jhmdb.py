"""The JHMDB protocol: the share of joints that stay close to the truth (PCK), beside baselines."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from dmp_jax.common.errors import InputError
from dmp_jax.common.tables import write_table
from dmp_jax.data import layouts
from dmp_jax.evaluation.benchmark import Guesses, Job, load_points, save_points
from dmp_jax.media.video import Video, open_video
from dmp_jax.prompts.timeline import Prompts

Joints = Float[np.ndarray, "T J 2"]

ALPHAS = (0.1, 0.2, 0.3, 0.4, 0.5)
_FILE = "joints.npy"


def pck(clips: list[tuple[Guesses, Joints]], lost: str) -> Float[np.ndarray, " alphas"]:
    """Percent of joints within alpha x 0.6 x the diagonal of the true joints' box.

    Frames after the first are pooled over clips for each joint, and then the joints are averaged.
    A `lost` joint is "kept" at its guess, "wrong", or "dropped" as peers do: from the count, and
    from the box too.
    """
    guesses = np.concatenate([guess[1 : len(truth)] for guess, truth in clips])
    truths = np.concatenate([truth[1 : len(guess)] for guess, truth in clips])
    error, found = np.linalg.norm(guesses[..., :2] - truths, axis=-1), guesses[..., 2] > 0
    counted = found | (lost != "dropped")
    high = truths.max(1, where=counted[..., None], initial=truths.min())
    low = truths.min(1, where=counted[..., None], initial=truths.max())
    scale = 0.6 * np.linalg.norm(high - low, axis=-1, keepdims=True)
    right = (error <= np.multiply.outer(ALPHAS, scale)) & (found | (lost == "kept"))
    return 100 * (right.sum(1) / np.maximum(counted.sum(0), 1)).mean(1)


def left_in_place(video: Video, joints: Joints) -> Guesses:
    """The baseline that never moves a joint."""
    return np.tile(np.pad(joints[0], ((0, 0), (0, 1)), constant_values=1), (len(joints), 1, 1))


def lucas_kanade(video: Video, joints: Joints) -> Guesses:
    """The baseline that chains OpenCV's pyramidal Lucas-Kanade, with its default settings."""
    before, *rest = (cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY) for frame in video.frames())
    rows = [left_in_place(video, joints)[0]]
    for after in rest:
        xy = np.array(rows[-1][:, :2], np.float32)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, xy, xy.copy())
        rows.append(np.hstack([np.where(found, moved, xy), found * rows[-1][:, 2:]]))
        before = after
    return np.stack(rows)


def _prompts(video: Video, joints: Joints) -> Prompts:
    """A joint that starts outside the frame is given at the nearest pixel."""
    last = np.array(next(video.frames()).rgb.shape[1::-1]) - 1
    return Prompts(points={0: dict(enumerate(np.clip(joints[0], 0, last)))})


class Jhmdb:
    """Split 1, with 15 joints given in the first frame."""

    name, folder = "jhmdb", "points"

    def __init__(self, root: Path, split: str) -> None:
        splits = layouts.jhmdb(root)
        if split not in splits:
            raise InputError(f"{root} has no split {split!r}: it has {', '.join(splits)}")
        self._split = split
        self._clips = [
            (name, open_video(video), layouts.jhmdb_joints(joints))
            for name, video, joints in splits[split]
        ]

    def jobs(self) -> list[Job]:
        """The sequences."""
        return [
            Job(name, video, partial(_prompts, video, x), partial(save_points, _FILE, x.shape[1]))
            for name, video, x in self._clips
        ]

    def finish(self, predictions: Path, out: Path) -> str:
        """Writes each method's PCK under each rule for lost joints."""
        methods = {
            "tracker": [
                (load_points(predictions / n / _FILE, x.shape[1]), x) for n, _, x in self._clips
            ],
            "left in place": [(left_in_place(video, x), x) for _, video, x in self._clips],
            "Lucas-Kanade": [(lucas_kanade(video, x), x) for _, video, x in self._clips],
        }
        rows = [
            (method, lost, *(f"{x:.1f}" for x in pck(clips, lost)))
            for method, clips in methods.items()
            for lost in ("kept", "dropped", "wrong")
        ]
        header = ("method", "lost", *(f"PCK@{alpha}" for alpha in ALPHAS))
        write_table(out / f"global_results-{self._split}.csv", [header, *rows])
        return "PCK@0.1: " + ", ".join(f"{row[0]} {row[2]}" for row in rows if row[1] == "kept")
