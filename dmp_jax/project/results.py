"""Tracks a project's keyframes, and reads what was found."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8

from dmp_jax.common.errors import InputError
from dmp_jax.common.threads import read_ahead
from dmp_jax.export import writer
from dmp_jax.export.tracks import Tracks
from dmp_jax.jobs.doubts import Doubts
from dmp_jax.jobs.findings import Found, Place, Region, Target, join
from dmp_jax.jobs.pipeline import write_results
from dmp_jax.jobs.spread import Stretch, spread
from dmp_jax.project import schedule
from dmp_jax.project.document import NAME, Document, Item, Keyframe
from dmp_jax.project.folder import KEYFRAMES, RESULTS, Folder
from dmp_jax.prompts.boxes import stacked
from dmp_jax.tracking.result import Tracked
from dmp_jax.tracking.tracker import Tracker

Marks = dict[Target, Found]


class Shown(NamedTuple):
    """What is known of a target in a frame, and whether it follows from today's keyframes."""

    found: Found
    fresh: bool


def _prompt(tracker: Tracker, rgb: UInt8[np.ndarray, "H W 3"], marks: Marks) -> None:
    regions: dict[Any, Region] = {t.id: x for t, x in marks.items() if isinstance(x, Region)}
    drawn = {k: x.pixels(rgb.shape) for k, x in regions.items() if x.inside.any()}
    points = {t.id: x[:2] for t, x in marks.items() if isinstance(x, Place) and x.visible}
    absent = [k for k in regions if k not in drawn and k in tracker.ids]
    tracker.step(rgb, stacked(drawn) if drawn else None, points or None, absent=absent)


class Results:
    """The results of a project's present document. Any thread may read them while one tracks."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._findings = folder, folder.findings
        self._planned: tuple[Document, dict[Target, list[Stretch]]] | None = None
        self._stopped: tuple[set[tuple[int, int]], Tracker] | None = None

    def _plan(self) -> tuple[Document, dict[Target, list[Stretch]]]:
        document, planned = self._folder.document, self._planned
        if not planned or planned[0] is not document:
            length, items = self._folder.length, document.items
            each = {
                x.target: [r.stretch for r in schedule.reaches(document, x, length)] for x in items
            }
            self._planned = planned = document, each
        return planned

    def at(self, frame: int) -> dict[Target, Shown]:
        """The keyframes and results of a frame. A result that is out of date stays until redone."""
        (document, stretches), shown = self._plan(), {}
        for item in document.items:
            target = item.target
            # A correction is listed after its rival, and takes precedence.
            origins = [x.origin for x in reversed(stretches[target]) if frame in x.frames]
            if frame in item.keyframes:
                shown[target] = Shown(self._folder.marked(item.keyframes[frame]), True)
            elif origins:
                rows = ((self._findings.get(target, frame, x), x) for x in (*origins, None))
                if known := next((Shown(x, bool(origin)) for x, origin in rows if x), None):
                    shown[target] = known
            elif any(frame in gap for gap in item.absences):
                shown[target] = Shown(self._folder.marked(Keyframe()), True)
        return shown

    def confidences(
        self,
    ) -> Iterator[tuple[Item, Float[np.ndarray, " frames"], Bool[np.ndarray, " frames"]]]:
        """Each item's confidence in each frame, NaN if untracked, and whether that is final."""
        (document, stretches), length = self._plan(), self._folder.length
        columns = [("origin", int), ("frame", int), ("confidence", float)]
        for item in document.items:
            values, fresh = np.full(length, np.nan), np.zeros(length, bool)
            rows = np.array(self._findings.confidences(item.target), columns)
            if stretches[item.target]:
                values[rows["frame"]] = rows["confidence"]
            for stretch in stretches[item.target]:
                low, high = sorted((stretch.frames[0], stretch.frames[-1]))
                own = rows[rows["origin"] == stretch.origin]
                own = own[(low <= own["frame"]) & (own["frame"] <= high)]
                values[own["frame"]], fresh[own["frame"]] = own["confidence"], True
                if stretch.rival:
                    fresh[schedule.remainder(stretch, document.span, self._findings)] = False
            for gap in item.absences:
                values[gap], fresh[gap] = np.nan, True
            for frame, keyframe in item.keyframes.items():
                values[frame], fresh[frame] = not keyframe.absent, True
            yield item, values, fresh

    def pending(self) -> int:
        """How many steps `track` has to take, at most."""
        runs = schedule.runs(self._folder.document, self._folder.length, self._findings)
        return sum(max(len(x.stretch.frames) for x in run) for run in runs)

    def track(self, tracker: Tracker) -> Iterator[int]:
        """As `Project.track`."""
        document = self._folder.document
        for run in schedule.runs(document, self._folder.length, self._findings):
            stretches, stopped = [reach.stretch for reach in run], self._stopped
            self._stopped = None
            goes_on = stopped and stopped[0] == {(x.origin, x.frames[0]) for x in stretches}
            ours = stopped[1] if stopped and goes_on else self._primed(tracker, document, run)
            for frame in spread(ours, self._folder.video, stretches, self._findings):
                following = frame + stretches[0].frames.step
                self._stopped = {(x.origin, following) for x in stretches}, ours
                yield frame
                self._stopped = None

    def _primed(self, tracker: Tracker, document: Document, run: list[schedule.Reach]) -> Tracker:
        """A tracker that has seen each target's keyframes, and last the frame before the run."""
        frames, items = run[0].stretch.frames, {item.target: item for item in document.items}
        last, marks = frames.start - frames.step, dict[int, Marks]()
        for (target, _, origin, _), seen in run:
            for frame in seen:
                keyframe = items[target].keyframes[frame]
                marks.setdefault(frame, {})[target] = self._folder.marked(keyframe)
            # A run whose tracker is gone, as after a restart, goes on from its last result.
            if last != seen[-1] and (found := self._findings.get(target, last, origin)):
                marks.setdefault(last, {})[target] = found
        ours = tracker.fork()
        ours.reset()
        for frame in sorted(marks, key=lambda t: (t == last, t)):
            _prompt(ours, next(self._folder.video.frames(frame, frame + 1)).rgb, marks[frame])
        return ours

    def _marked(self, document: Document) -> list[Item]:
        if not (marked := [item for item in document.items if item.is_marked]):
            raise InputError(f"nothing is marked in {self._folder.path} yet")
        return marked

    def tracks(self) -> Tracks:
        """The range's results, as exporters take them. None may be out of date."""
        folder, document = self._folder, self._folder.document
        marked = self._marked(document)
        if self.pending():
            raise InputError(f"{folder.path} has frames that are out of date: track it first")
        ids = {x.target: Target(x.kind, x.label if x.kind == "point" else x.id) for x in marked}

        def tracked() -> Tracked:
            for frame in folder.video.frames(document.start, document.end):
                found = {ids[t]: x.found for t, x in self.at(frame.number).items() if t in ids}
                if folder.document is not document:
                    raise InputError("the project was edited while its results were being written")
                yield frame, join(frame.number, folder.size, found)

        names = {item.id: item.name for item in marked if item.kind == "object"}
        inputs = [folder.path / name for name in (NAME, KEYFRAMES, RESULTS)]
        return Tracks(folder.video, names, tracked, inputs, len(document.span))

    def files(self, cutouts: bool = False) -> list[str]:
        """What `write` puts into a folder."""
        kinds = {item.kind for item in self._marked(self._folder.document)}
        return writer.names_for("object" in kinds, "point" in kinds, cutouts)

    def write(
        self, folder: Path, cutouts: bool = False, progress: Callable[[], object] = lambda: None
    ) -> tuple[int, Doubts]:
        """Writes the files of `dmp track`. Gives the number of frames, and which to check."""
        tracks = self.tracks()
        tracked = ((pair, progress())[0] for pair in read_ahead(tracks.tracked()))
        return write_results(tracked, tracks.video, folder, self.files(cutouts), tracks.names)
