"""One open project, shared by all tabs: edits in turn, and one job at a time in the background."""

import contextlib
import shutil
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.jobs.findings import Target
from dmp_jax.project.project import Project
from dmp_jax.studio import downloads, imports
from dmp_jax.studio.edits import Described, Desk, Edit
from dmp_jax.studio.models import Models, Progress
from dmp_jax.studio.pictures import PREVIEW, Pictures, RightOfWay
from dmp_jax.studio.views import Json
from dmp_jax.tracking.tracker import Tracker

_SCRATCH = ".download-"


class _StoppedError(Exception):
    pass


class Session:
    """Close it, which closes the project.

    Attributes:
        revision: Grows with each edit and each tracked frame.
        download: The file that the last export made.
    """

    def __init__(self, project: Project) -> None:
        self.project, self.revision, self._way = project, 0, RightOfWay()
        self.pictures = Pictures(project.video, project.length, project.folder, self._way)
        self.download: Path | None = None
        self._aspect = float(self.pictures.frame(0).aspect)
        self._models, self._turn = Models(project), threading.Lock()
        self._job: threading.Thread | None = None
        self._stop = threading.Event()
        self._progress: Progress | None = None
        self._tracked: int | None = None
        self._outcome: Json = {"number": 0}
        self._clear_downloads()

    def close(self) -> None:
        """Stops all work."""
        self.stop()
        self.pictures.close()
        self._clear_downloads()
        self.project.close()

    def _clear_downloads(self) -> None:
        self.download = None
        for path in self.project.folder.glob(f"{_SCRATCH}*"):
            shutil.rmtree(path, ignore_errors=True)

    def state(self) -> Json:
        """All that the page shows, but for pictures and results."""
        project, running = self.project, bool(self._job and self._job.is_alive())
        progress = self._models.progress or (self._progress if running else None)
        return {
            "revision": self.revision,
            "name": project.video.path.name,
            "folder": str(project.folder.resolve()),
            "length": project.length,
            "size": project.size[::-1],
            "aspect": self._aspect,
            "rate": float(project.video.rate),
            "preview": PREVIEW,
            "prepared": self.pictures.prepared,
            "clicks": self._models.config.segmenter == "sam",
            **project.document.model_dump(mode="json", include={"start", "end", "items"}),
            "history": project.history,
            "pending": project.results.pending(),
            "running": running,
            "tracked": self._tracked if running else None,
            "progress": progress and progress._asdict(),
            "outcome": self._outcome,
        }

    def _drawing(self, frame: int) -> tuple[UInt8[np.ndarray, "H W 3"], Tracker]:
        rgb = self.pictures.frame(frame).rgb
        return rgb, self._models.for_drawing(rgb)

    def aim(self, frame: int) -> None:
        """The user seems about to click in this frame."""
        rgb, tracker = self._drawing(frame)
        if segmenter := tracker.segmenter():
            with self._way.taken():
                segmenter.encode(rgb)

    def edit(self, edit: Edit) -> Target | None:
        """Makes an edit, and gives the item that it marked. All but a description stop the job."""
        if not isinstance(edit, Described):
            self._stop.set()
        return self._in_turn(edit.apply)

    def add_marks(self, path: Path, frame: int) -> Target | None:
        """Imports a file of marks, and gives the last item that it added."""
        self._stop.set()
        return self._in_turn(lambda desk: imports.add_marks(desk, path, frame))

    def _in_turn(self, change: Callable[[Desk], Target | None]) -> Target | None:
        with self._way.taken(), self._turn:
            target = change(Desk(self.project, self._drawing))
            self.revision += 1
            return target

    def stop(self) -> None:
        """Ends the job, if there is one. What it has tracked is kept."""
        self._stop.set()
        if self._job:
            self._job.join()

    def start(self, order: downloads.Order | None = None) -> int:
        """Begins to track what is out of date, and then to make any download that is ordered.

        Returns:
            The number that its outcome will have.
        """
        if self._stop.is_set():
            self.stop()
        with self._turn:
            if self._job and self._job.is_alive():
                raise InputError("another job is running: stop it, or wait until it is done")
            self._stop.clear()
            self._progress, self._tracked = Progress("Starting"), None
            number = self._outcome["number"] + 1
            self._job = threading.Thread(target=self._run, args=(order, number), daemon=True)
            self._job.start()
            return number

    def _counter(self, verb: str, total: int) -> Callable[[], None]:
        steps = iter(range(1, total))

        def count() -> None:
            done = next(steps, total)
            self._progress = Progress(f"{verb} {done} of {total}", done / total)
            self._way.give()
            if self._stop.is_set():
                raise _StoppedError

        return count

    def _run(self, order: downloads.Order | None, number: int) -> None:
        outcome: Json = {}
        try:
            with contextlib.suppress(_StoppedError):
                self._track()
                outcome = {"lines": self._export(order)} if order else {"tracked": True}
        except (InputError, OSError) as error:
            outcome = {"error": first_line(error)}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": f"{first_line(error)}: the terminal has the details"}
        self._outcome = outcome | {"number": number}

    def _track(self) -> None:
        if total := self.project.results.pending():
            tracker, count = self._models.tracker(), self._counter("Tracking", total)
            self._progress = Progress("Preparing the tracker. The first time, it compiles")
            for self._tracked in self.project.track(tracker):  # noqa: B020
                self.revision += 1
                count()
            self._tracked = None

    def _export(self, order: downloads.Order) -> list[str]:
        self._clear_downloads()
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=self.project.folder))
        count = self._counter("Writing", len(self.project.document.span))
        self.download, lines = downloads.make(self.project, order, scratch, count)
        return lines
