"""What every benchmark supplies, and how its sequences are shared among the devices."""

import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import tqdm

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError
from dmp_jax.common.threads import write_behind
from dmp_jax.media.frames import Frame
from dmp_jax.media.indexed import write_mask
from dmp_jax.media.video import Video
from dmp_jax.prompts.timeline import Prompts
from dmp_jax.tracking.result import Result, Tracked

if TYPE_CHECKING:
    from dmp_jax.tracking.tracker import Tracker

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
