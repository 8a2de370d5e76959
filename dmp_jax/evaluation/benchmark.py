"""What every benchmark supplies, and how its sequences are shared among the devices."""

import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import tqdm
from jaxtyping import Float

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.threads import write_behind
from dmp_jax.media.frames import Frame
from dmp_jax.media.indexed import write_mask
from dmp_jax.media.video import Video
from dmp_jax.prompts.timeline import Prompts
from dmp_jax.tracking.result import Result, Tracked

if TYPE_CHECKING:
    from dmp_jax.tracking.tracker import Tracker

Guesses = Float[np.ndarray, "T P 3"]  # x, y, and 1 if the point is called visible.

SUBMISSION = "submission.zip"


class Job(NamedTuple):
    """A sequence to track. `save` writes its predictions into a folder."""

    name: str
    video: Video
    prompts: Callable[[], Prompts]
    save: Callable[[Path, Tracked], None]


class Benchmark(Protocol):
    """One split of a dataset, with its protocol."""

    name: str
    folder: str  # Where predictions are kept, each sequence under its name.

    def jobs(self) -> list[Job]:
        """The sequences."""

    def finish(self, predictions: Path, out: Path) -> str:
        """Writes the tables or the submission into `out`, and returns a summary."""


def save_masks(folder: Path, tracked: Iterable[tuple[Frame, Result]]) -> None:
    """Writes `folder/<frame>.png`."""
    with write_behind(write_mask) as submit:
        for frame, result in tracked:
            submit(folder / f"{frame.name}.png", result.mask)


def save_points(name: str, count: int, folder: Path, tracked: Tracked) -> None:
    """Writes the `Guesses` of the points 0 to `count`, with zeros for those not given yet."""
    frames = []
    for _, result in tracked:
        frames.append(rows := np.zeros((count, 3), np.float32))
        rows[np.array(result.point_ids, int)] = np.column_stack([result.points, result.visible])
    np.save(folder / name, frames)


def load_points(path: Path, count: int, frames: int | None = None) -> Guesses:
    """Reads what `save_points` wrote, which must have `count` points and any given `frames`."""
    try:
        guesses = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
    if guesses.shape[1:] != (count, 3) or frames not in (None, len(guesses)):
        expected = f"({frames or 'frames'}, {count}, 3)"
        raise InputError(f"{path} has the shape {guesses.shape}, not {expected}")
    return guesses


def write_submission(out: Path, predictions: Path, names: Iterable[str], prefix: str = "") -> str:
    """Zips the masks `names` for an evaluation server, and says so."""
    with zipfile.ZipFile(out / SUBMISSION, "w") as archive:
        for name in names:
            if not (predictions / name).is_file():
                raise InputError(f"{predictions / name} does not exist")
            archive.write(predictions / name, prefix + name)
    return f"This split has no true masks to score. Wrote {SUBMISSION} for its server."


def track_all(jobs: list[Job], tracker: "Tracker", predictions: Path) -> None:
    """Tracks each job that has no folder in `predictions` yet, one at a time on each device."""
    from dmp_jax.jobs.pipeline import follow
    from dmp_jax.jobs.pool import on_every_device

    def run(job: Job, ours: "Tracker", check: Callable[[], None]) -> None:
        with atomic.replacing(predictions / job.name) as folder:
            folder.mkdir()
            job.save(folder, follow(ours, job.video, job.prompts(), progress=check))

    waiting = [job for job in jobs if not (predictions / job.name).exists()]
    with on_every_device(tracker, waiting, run) as done:
        list(tqdm.tqdm(done, total=len(jobs), initial=len(jobs) - len(waiting), unit="sequence"))
