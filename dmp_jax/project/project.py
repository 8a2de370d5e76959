"""The public `Project`: edits to a video's keyframes, each saved at once and each undoable."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from jaxtyping import Bool

from dmp_jax.common.config import MAX_OBJECTS, make_config
from dmp_jax.common.errors import InputError
from dmp_jax.jobs.findings import Target
from dmp_jax.media.video import Video, open_video
from dmp_jax.project import folder as folders
from dmp_jax.project import schedule
from dmp_jax.project.document import Document, Item, Keyframe, Kind, first_problem
from dmp_jax.project.results import Results
from dmp_jax.prompts.clicks import Click
from dmp_jax.prompts.points import checked_points
from dmp_jax.tracking.tracker import Tracker

_UNDOS = 200
_MOST = {"object": MAX_OBJECTS, "point": 200}
_COLOURS = ("#38bdf8", "#f472b6", "#4ade80", "#a78bfa", "#fb7185", "#2dd4bf", "#e879f9", "#a3e635")


class Project:
    """A video, what the user marked in it, and what was tracked. Close it.

    One process at a time may open it. Edits must come one at a time, but `track` and any reading
    may go on beside them.

    Args:
        folder: What `create` or `dmp studio` made.
        video: The video, if it has moved.
        read_only: Take the keyframes only, and save nothing. Another process may have it open.

    Attributes:
        length: The video's number of frames.
        size: Their height and width.
        results: What was tracked.
    """

    def __init__(
        self, folder: str | Path, video: str | Path | None = None, read_only: bool = False
    ) -> None:
        self._folder = opened = folders.Folder(Path(folder), video, read_only)
        self.folder, self.video, self.results = opened.path, opened.video, Results(opened)
        self.length, self.size = opened.length, opened.size
        self._before: list[Document] = []
        self._after: list[Document] = []

    @classmethod
    def create(
        cls,
        folder: str | Path,
        video: str | Path | Video,
        preset: str = "accurate",
        **settings: Any,
    ) -> "Project":
        """Begins a project in a folder that is new, or empty, or holds only the video."""
        source = video if isinstance(video, Video) else open_video(video)
        folders.create(Path(folder), source, preset, settings)
        return cls(folder, source.path)

    def close(self) -> None:
        """Lets another process open the project. Nothing is left to save."""
        self._folder.close()

    @property
    def document(self) -> Document:
        """The objects and points with their keyframes, the range, and the tracker's settings."""
        return self._folder.document

    def _edit(self, **changes: Any) -> None:
        if (changed := (before := self.document).model_copy(update=changes)) != before:
            self._folder.save(changed)
            self._before, self._after = [*self._before[-_UNDOS:], before], []

    @contextlib.contextmanager
    def one_edit(self) -> Iterator[None]:
        """Makes the edits of a block one for `undo`. If it fails, none of them stays."""
        document, before, after = self.document, self._before, self._after
        try:
            yield
        except BaseException:
            self._folder.save(document)
            self._before, self._after = before, after
            raise
        if self.document is not document:
            self._before = [*before[-_UNDOS:], document]

    def _change(self, target: Target, **changes: Any) -> None:
        """Changes an item, or adds the one that `new` named."""
        items, known = self.document.items, self.document.item(target)
        colour = min(_COLOURS, key=[item.colour for item in items].count)
        try:
            item = Item(**dict(known or {**target._asdict(), "colour": colour}) | changes)
        except pydantic.ValidationError as error:
            raise InputError(first_problem(error)) from None
        others = [x.label for x in items if x.kind == item.kind and x is not known]
        if item.kind == "point" and item.label in others:
            raise InputError(f"another point is called {item.label}")
        if len(others) >= _MOST[item.kind]:
            raise InputError(f"a project holds at most {_MOST[item.kind]} {item.kind}s")
        if known:
            self._edit(items=tuple(item if x is known else x for x in items))
        else:
            self._folder.findings.keep_only((), target)  # Those of a deleted one with this id.
            self._edit(items=(*items, item))

    def _mark(self, target: Target, frame: int, keyframe: Keyframe | None) -> None:
        self._folder.check_range(frame, frame + 1)
        known = self.document.item(target)
        keyframes = (known.keyframes if known else {}) | {frame: keyframe}
        self._change(target, keyframes={t: x for t, x in sorted(keyframes.items()) if x})

    def new(self, kind: Kind = "object") -> Target:
        """The lowest free id. Its object or point exists once it is marked."""
        taken = {y for x in self.document.items if x.kind == kind for y in (str(x.id), x.label)}
        return Target(kind, next(k for k in itertools.count(1) if str(k) not in taken))

    def item(self, target: Target) -> Item:
        """An object's or a point's name, colour and keyframes."""
        if not (item := self.document.item(target)):
            raise InputError(f"there is no {target.kind} {target.id}")
        return item

    def draw(
        self,
        target: Target,
        frame: int,
        pixels: Bool[np.ndarray, "H W"],
        clicks: Sequence[Click] = (),
    ) -> None:
        """Sets an object's mask in a frame. An empty one says that the object is absent."""
        if target.kind != "object" or np.shape(pixels) != self.size:
            raise InputError(f"only an object takes a mask, which must have the shape {self.size}")
        keyframe = Keyframe()
        if np.any(pixels):
            name = self._folder.store(np.asarray(pixels, bool))
            keyframe = Keyframe(mask=name, clicks=tuple(clicks))
        self._mark(target, frame, keyframe)

    def place(self, target: Target, frame: int, xy: Sequence[float]) -> None:
        """Sets a point's place in a frame."""
        if target.kind != "point":
            raise InputError("only a point has a place")
        x, y = checked_points({target.id: xy}, self.size)[target.id].tolist()
        self._mark(target, frame, Keyframe(xy=(x, y)))

    def unmark(self, target: Target, frame: int) -> None:
        """Removes a keyframe."""
        self._mark(self.item(target).target, frame, None)

    def describe(self, target: Target, **changes: Any) -> None:
        """Sets any of `name`, `colour` and `hidden`."""
        self._change(self.item(target).target, **changes)

    def remove(self, target: Target) -> None:
        """Deletes an object or a point."""
        gone = self.item(target)
        self._edit(items=tuple(item for item in self.document.items if item is not gone))

    def set_range(self, start: int, end: int) -> None:
        """Limits tracking and results to the frames `start` to `end - 1`."""
        self._folder.check_range(start, end)
        self._edit(start=start, end=end)

    def configure(self, preset: str, **settings: Any) -> None:
        """Chooses the tracker. Results of another are out of date. It clears the undo history."""
        make_config(preset, **settings)
        self._folder.save(self.document.model_copy(update={"preset": preset, "settings": settings}))
        self._before, self._after = [], []

    @property
    def history(self) -> tuple[int, int]:
        """How many edits can be undone, and how many redone."""
        return len(self._before), len(self._after)

    def undo(self) -> None:
        """Takes back the last edit, if there is one."""
        self._travel(self._before, self._after)

    def redo(self) -> None:
        """Takes back the last `undo`, if nothing was edited since."""
        self._travel(self._after, self._before)

    def _travel(self, source: list[Document], sink: list[Document]) -> None:
        if source:
            present = self.document
            self._folder.save(source[-1])
            sink.append(present)
            source.pop()

    def tracker(self) -> Tracker:
        """A tracker with the project's preset and settings."""
        return Tracker(self.document.preset, **self.document.settings)

    def track(self, tracker: Tracker) -> Iterator[int]:
        """Tracks what is out of date in the range, and yields each frame's number when stored.

        To stop, leave the loop. A later call goes on from there.
        """
        begun = self.document
        yield from self.results.track(tracker)
        versions = [begun, *self._before, self.document, *self._after]
        items = {id(item): (version, item) for version in versions for item in version.items}
        reaches = (schedule.reaches(*pair, self.length) for pair in items.values())
        # What no edit can bring back.
        self._folder.findings.keep_only({x.stretch.origin for each in reaches for x in each})
