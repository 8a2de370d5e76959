"""What the page may ask of a project: each gesture, and the calls that it stands for."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
import pydantic
from jaxtyping import Bool, UInt8
from pydantic import Field

from dmp_jax.jobs.findings import Region, Target
from dmp_jax.project.document import Colour, Keyframe, Kind, Name
from dmp_jax.project.project import Project
from dmp_jax.prompts.boxes import checked_boxes
from dmp_jax.prompts.clicks import Click
from dmp_jax.tracking.tracker import Tracker

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]
Position = tuple[Coordinate, Coordinate]
Pixels = Bool[np.ndarray, "H W"]

_REMEMBERED = 12  # Earlier clicks in a frame. What older ones did is in the mask.


class Desk(NamedTuple):
    """What an edit works with. `drawing` gives a frame, and a tracker that can segment it."""

    project: Project
    drawing: Callable[[int], tuple[UInt8[np.ndarray, "H W 3"], Tracker]]


class _OfItem(pydantic.BaseModel):
    """Without an `id`, a mark begins a new object or point."""

    kind: Kind = "object"
    id: int | None = None

    def target(self, project: Project) -> Target:
        if self.id is None:
            return project.new(self.kind)
        return project.item(Target(self.kind, self.id)).target


class _InFrame(_OfItem):
    frame: int

    def pixels(self, project: Project) -> Pixels:
        """What the user sees of the object now, be it drawn or tracked."""
        shown = project.results.at(self.frame).get(self.target(project))
        found = shown.found if shown else None
        return (
            found.pixels(project.size)
            if isinstance(found, Region)
            else np.zeros(project.size, bool)
        )


class Clicked(_InFrame):
    """Adds the part under a click to an object, or takes it away."""

    action: Literal["click"]
    at: Position
    inside: bool

    def apply(self, desk: Desk) -> Target:
        project, (rgb, tracker) = desk.project, desk.drawing(self.frame)
        target = self.target(project)
        item = project.document.item(target)
        earlier = (item.keyframes if item else {}).get(self.frame, Keyframe())
        clicks = [*earlier.clicks[-_REMEMBERED:], Click(*self.at, self.inside)]
        pixels = tracker.segment(rgb, clicks, mask=self.pixels(project))
        project.draw(target, self.frame, pixels, clicks)
        return target


class Boxed(_InFrame):
    """Draws an object anew from a box."""

    action: Literal["box"]
    corners: tuple[Coordinate, Coordinate, Coordinate, Coordinate]

    def apply(self, desk: Desk) -> Target:
        box = checked_boxes([self.corners], desk.project.size)[1]
        (rgb, tracker), target = desk.drawing(self.frame), self.target(desk.project)
        desk.project.draw(target, self.frame, tracker.segment(rgb, box=box))
        return target


class Brushed(_InFrame):
    """Paints or erases along a path. Earlier clicks no longer count, so they cannot undo it."""

    action: Literal["brush"]
    path: Annotated[list[Position], Field(min_length=1, max_length=50_000)]
    width: Annotated[int, Field(ge=1, le=2000)]
    inside: bool

    def apply(self, desk: Desk) -> Target:
        canvas, target = self.pixels(desk.project).view(np.uint8), self.target(desk.project)
        path = np.round([self.path[0], *self.path]).astype(np.int32)
        cv2.polylines(canvas, [path], False, int(self.inside), self.width)
        desk.project.draw(target, self.frame, canvas > 0)
        return target


class Placed(_InFrame):
    """Puts a point somewhere."""

    action: Literal["place"]
    at: Position

    def apply(self, desk: Desk) -> Target:
        desk.project.place(target := self.target(desk.project), self.frame, self.at)
        return target


class Cleared(_InFrame):
    """Marks an object as absent, or removes a keyframe."""

    action: Literal["absent", "unmark"]
    id: int

    def apply(self, desk: Desk) -> None:
        project, target = desk.project, self.target(desk.project)
        if self.action == "absent":
            project.draw(target, self.frame, np.zeros(project.size, bool))
        else:
            project.unmark(target, self.frame)


class Described(_OfItem):
    """Names, recolours, hides or shows an item."""

    action: Literal["describe"]
    id: int
    name: Name | None = None
    colour: Colour | None = None
    hidden: bool | None = None

    def apply(self, desk: Desk) -> None:
        changes = self.model_dump(include={"name", "colour", "hidden"}, exclude_none=True)
        desk.project.describe(self.target(desk.project), **changes)


class Removed(_OfItem):
    """Deletes an item."""

    action: Literal["remove"]
    id: int

    def apply(self, desk: Desk) -> None:
        desk.project.remove(self.target(desk.project))


class Ranged(pydantic.BaseModel):
    """Sets the range to track."""

    action: Literal["range"]
    start: int
    end: int

    def apply(self, desk: Desk) -> None:
        desk.project.set_range(self.start, self.end)


class Travelled(pydantic.BaseModel):
    """Undoes or redoes."""

    action: Literal["undo", "redo"]

    def apply(self, desk: Desk) -> None:
        (desk.project.undo if self.action == "undo" else desk.project.redo)()


Edit = Annotated[
    Clicked | Boxed | Brushed | Placed | Cleared | Described | Removed | Ranged | Travelled,
    Field(discriminator="action"),
]
