"""The TAP-Vid protocol in `first` mode: average Jaccard (AJ), delta and occlusion accuracy (OA).

Each video is an .npz file with the official arrays. It is tracked and scored at 256x256.
"""

import dataclasses
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.tables import write_table
from dmp_jax.evaluation.benchmark import Guesses, Job, load_points, save_points
from dmp_jax.media.scaling import resize_frame
from dmp_jax.media.video import FOLDER_RATE, Video
from dmp_jax.prompts.points import Points
from dmp_jax.prompts.timeline import Prompts

SIDE = 256
THRESHOLDS = (1, 2, 4, 8, 16)
_FILE = "tracks.npy"


class Truth(NamedTuple):
    """A video's tracks at 256x256, with pixel centres at integers."""

    xy: Float[np.ndarray, "T N 2"]
    visible: Bool[np.ndarray, "T N"]

    @property
    def queries(self) -> Int[np.ndarray, " N"]:
        """Each track's first visible frame."""
        return self.visible.argmax(0)

    @property
    def counted(self) -> Bool[np.ndarray, "T N"]:
        """The frames after the query. A track that is never visible has none."""
        return (np.arange(len(self.xy))[:, None] > self.queries) & self.visible.any(0)


def scores(guesses: Guesses, truth: Truth) -> Float[np.ndarray, " 3"]:
    """One video's AJ, delta and OA, in percent."""
    counted = truth.counted
    visible, called = truth.visible[counted], guesses[counted, 2] > 0
    error = np.linalg.norm(guesses[counted, :2] - truth.xy[counted], axis=-1)
    right = (error < np.array(THRESHOLDS)[:, None]) & visible
    jaccard = (right & called).sum(1) / (visible.sum() + (called & ~right).sum(1))
    return 100 * np.array([jaccard.mean(), right[:, visible].mean(), (called == visible).mean()])


def _read(path: Path, name: str) -> np.ndarray:
    try:
        with path.open("rb") as file:
            arrays = np.load(file, allow_pickle=False)
            if name not in getattr(arrays, "files", ()):
                raise ValueError(f"it has no array {name!r}")
            return arrays[name]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it holds a pickle or is no .npz" if "pickle" in str(error) else first_line(error)
        raise InputError(f"cannot read {path}: {cause}") from error


def _truth(path: Path) -> Truth:
    points, occluded = _read(path, "points"), _read(path, "occluded")
    numeric = points.dtype.kind in "fiu" and occluded.dtype.kind in "bfiu"
    if not numeric or occluded.ndim != 2 or points.shape != (*occluded.shape, 2):
        raise InputError(
            f"{path} must hold points as numbers [N, T, 2] and occluded as flags [N, T], "
            f"not {points.shape} and {occluded.shape}"
        )
    truth = Truth(SIDE * points.swapaxes(0, 1).astype(float) - 0.5, occluded.T == 0)
    if not (truth.visible.any() and truth.visible[truth.counted].any()):
        raise InputError(f"{path} has no point that is visible in two frames")
    if not (abs(points[occluded == 0] - 0.5) < 1).all():
        raise InputError(f"the visible points of {path} must lie from 0 to 1, not in pixels")
    return truth


@dataclasses.dataclass(frozen=True)
class _ArrayVideo(Video):
    def _as_stored(self, numbers: range) -> Iterator[np.ndarray]:
        video = _read(self.path, "video")
        if video.dtype != np.uint8 or video.shape[:1] + video.shape[3:] != (self.count, 3):
            raise InputError(
                f"the video of {self.path} must be uint8 of shape ({self.count}, H, W, 3), "
                f"not {video.dtype} {video.shape}"
            )
        return (resize_frame(video[number], (SIDE, SIDE)) for number in numbers)


def _prompts(truth: Truth) -> Prompts:
    points: dict[int, Points] = {}
    for track, frame in enumerate(truth.queries.tolist()):
        if truth.visible[frame, track]:
            points.setdefault(frame, {})[track] = truth.xy[frame, track].clip(-0.5, SIDE - 0.5)
    return Prompts(points=points)


class TapVid:
    """A folder of videos, each with the tracks of some points."""

    name, folder = "tapvid", "points"

    def __init__(self, root: Path, split: str) -> None:
        if split != "first":
            raise InputError(f"tapvid is scored in first mode only, not {split!r}")
        self._truths = {path: _truth(path) for path in sorted(root.glob("[!.]*.npz"))}
        if not self._truths:
            raise InputError(
                f"{root} is no folder of .npz files: docs/cli.md shows how to convert TAP-Vid's"
            )

    def jobs(self) -> list[Job]:
        """The sequences."""
        return [
            Job(
                path.stem,
                _ArrayVideo(path, FOLDER_RATE, 1 / FOLDER_RATE, len(truth.xy), stack=True),
                partial(_prompts, truth),
                partial(save_points, _FILE, truth.xy.shape[1]),
            )
            for path, truth in self._truths.items()
        ]

    def finish(self, predictions: Path, out: Path) -> str:
        """Writes each video's scores, and their means."""
        rows = {}
        for path, truth in self._truths.items():
            file = predictions / path.stem / _FILE
            rows[path.stem] = scores(load_points(file, *truth.visible.shape[::-1]), truth)
        header, means = ("AJ", "delta", "OA"), [f"{x:.1f}" for x in np.mean([*rows.values()], 0)]
        each = [(name, *(f"{x:.1f}" for x in row)) for name, row in rows.items()]
        write_table(out / "global_results-first.csv", [header, means])
        write_table(out / "per-sequence_results-first.csv", [("Sequence", *header), *each])
        return ", ".join(f"{name} {x}" for name, x in zip(header, means, strict=True))
