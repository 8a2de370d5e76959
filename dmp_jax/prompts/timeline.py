"""What the user marked, and in which frames."""

import contextlib
import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.config import check_limits
from dmp_jax.common.errors import InputError, blaming
from dmp_jax.media.frames import IMAGE_SUFFIXES, list_images
from dmp_jax.media.indexed import ids_in
from dmp_jax.media.video import Video
from dmp_jax.prompts.annotations import Annotated, holds_annotations
from dmp_jax.prompts.boxes import Boxes, checked_boxes, parse_box
from dmp_jax.prompts.clicks import Clicks, checked_clicks, parse_clicks
from dmp_jax.prompts.deeplabcut import is_deeplabcut, read_deeplabcut
from dmp_jax.prompts.legend import Legend
from dmp_jax.prompts.masks import fitted, read_drawing
from dmp_jax.prompts.numbering import by_frame
from dmp_jax.prompts.paint import Colour
from dmp_jax.prompts.points import Points, checked_points
from dmp_jax.prompts.points_file import read_points
from dmp_jax.prompts.shapes import ShapeFile, annotated_frames, objects_of

Mask = UInt8[np.ndarray, "H W"]


class MaskFile(NamedTuple):
    """A mask that is read again when it is due, so that memory does not grow with their number.

    `colours`, `areas` and `ids`, which are the job's, go by the ids that the file has on its own.
    """

    path: Path
    stored: bool
    colours: dict[int, Colour]
    areas: dict[int, int]
    ids: dict[int, int]

    @property
    def objects(self) -> list[int]:
        """The job's ids that it marks."""
        return list(self.ids.values())

    def read(self, size: tuple[int, ...]) -> Mask:
        """The mask, with the job's ids."""
        ids = np.array([self.ids.get(own, 0) for own in range(256)], np.uint8)
        return ids[fitted(read_drawing(self.path).mask, size)]


@dataclasses.dataclass(frozen=True)
class Prompts:
    """Prompts by frame number, and the objects' names by id."""

    masks: dict[int, Mask | MaskFile | ShapeFile] = dataclasses.field(default_factory=dict)
    points: dict[int, Points] = dataclasses.field(default_factory=dict)
    boxes: dict[int, Boxes] = dataclasses.field(default_factory=dict)
    clicks: dict[int, Clicks] = dataclasses.field(default_factory=dict)
    names: dict[int, str] = dataclasses.field(default_factory=dict)

    @property
    def has_objects(self) -> bool:
        """Whether any prompt marks an object."""
        return bool(self.masks or self.boxes or self.clicks)

    @property
    def frames(self) -> list[int]:
        """The frames that have a prompt, in order."""
        return sorted({*self.masks, *self.points, *self.boxes, *self.clicks})

    def objects(self, frame: int) -> list[int]:
        """The ids that are marked in a frame."""
        mask = self.masks.get(frame)
        drawn = mask.objects if isinstance(mask, MaskFile | ShapeFile) else ids_in(mask)
        return sorted({*drawn, *self.boxes.get(frame, ()), *self.clicks.get(frame, ())})

    def at(
        self, frame: int, size: tuple[int, ...]
    ) -> tuple[Mask | None, Points | None, Boxes | None, Clicks | None]:
        """A frame's mask, points, boxes and clicks, if it has any."""
        mask = self.masks.get(frame)
        mask = mask.read(size) if isinstance(mask, MaskFile | ShapeFile) else mask
        return mask, self.points.get(frame), self.boxes.get(frame), self.clicks.get(frame)

    def describe(self) -> list[str]:
        """A line for each prompt, for the user to check what was read."""
        lines = []
        for t in self.frames:
            if isinstance(file := self.masks.get(t), MaskFile):
                objects = (
                    f"id {file.ids[k]} (#{bytes(colour).hex()}, {file.areas[k]} px)"
                    for k, colour in file.colours.items()
                )
                lines.append(f"Frame {t}: {', '.join(objects)} from {file.path}")
            elif isinstance(file, ShapeFile):
                objects = (f"id {k} ({self.names[k]})" for k in file.objects)
                lines.append(f"Frame {t}: {', '.join(objects)} from {file.path}")
            for number, box in self.boxes.get(t, {}).items():
                lines.append(f"Frame {t}: id {number} in the box {','.join(map(str, box))}")
            for number, clicks in self.clicks.get(t, {}).items():
                lines.append(f"Frame {t}: id {number} at {clicks[0].x:g},{clicks[0].y:g}")
            if names := [repr(name) for name in self.points.get(t, ())]:
                more = f" and {len(names) - 5} more" * (len(names) > 5)
                lines.append(f"Frame {t}: points {', '.join(names[:5])}{more}")
        return lines


def _survey(path: Path, size: tuple[int, ...]) -> MaskFile:
    mask, colours, stored = read_drawing(path)
    with blaming(path):
        areas = np.bincount(fitted(mask, size).ravel(), minlength=256)
    return MaskFile(path, stored, colours, {own: int(areas[own]) for own in colours}, {})


def _marked_frames(
    source: Path, video: Video, frame: int
) -> tuple[dict[int, Path], dict[int, Annotated]]:
    """The painted masks, or else the annotations, of a file or a folder, by frame."""
    if not source.is_dir():
        annotated = source.suffix.lower() == ".json"
        return (
            ({}, annotated_frames([source], video, frame)) if annotated else ({frame: source}, {})
        )
    # LabelMe keeps its files beside the frames, which are no masks.
    if files := list(filter(holds_annotations, list_images(source, frozenset({".json"})))):
        return {}, annotated_frames(files, video, None)
    if not (paths := list_images(source, IMAGE_SUFFIXES | {".gif"})):
        raise InputError(f"{source} holds no masks")
    return by_frame(((path.stem, path) for path in paths), video), {}


def _read_points(path: Path, video: Video, frame: int) -> dict[int, Points]:
    if path.is_file() and is_deeplabcut(path):
        return read_deeplabcut(path, video, frame)
    return read_points(path, frame)


def read_prompts(
    video: Video,
    span: range,
    frame: int,
    mask: str | None,
    points: str | None,
    boxes: Sequence[str],
    legend: Legend,
    known: Sequence[int] = (),
    clicks: Sequence[str] = (),
    names: Sequence[str] = (),
) -> Prompts:
    """The prompts within `span`, all checked.

    Args:
        video: The frames that they belong to.
        span: The frames that are tracked. Earlier prompts count only for the numbering of objects.
        frame: Where those belong that name no frame.
        mask: An image or a LabelMe or COCO file, or a folder of either.
        points: A CSV file.
        boxes: Each as "x0,y0,x1,y1". They take the lowest ids that no mask stores.
        legend: The colours that already mean an object. It learns the new ones.
        known: The objects that are being tracked when `span` begins.
        clicks: Each object's, as `parse_clicks` reads them. They take the ids after the boxes.
        names: The objects' names, as `Legend.name` takes them.
    """
    size = next(video.frames(span.start)).rgb.shape[:2]
    paths, images = _marked_frames(Path(mask), video, frame) if mask else ({}, {})
    files = {}
    for t in (t for t in paths if t < span.stop):
        with contextlib.suppress(*[InputError] * (t not in span)):
            files[t] = _survey(paths[t], size)
    reserved = {own for file in files.values() if file.stored for own in file.colours}

    prompts = Prompts()
    for t in sorted({*files, *images, frame}):
        if t in span:
            legend.objects |= set(known)
        with contextlib.suppress(*[InputError] * (t not in span)):
            if t in files:
                with blaming(paths[t]):
                    ids = legend.assign(files[t].colours, files[t].stored, reserved)
                prompts.masks[t] = files[t]._replace(ids=ids)
            if t in images and t < span.stop:
                drawn, boxed = objects_of(images[t], size, legend)
                prompts.masks.update({t: drawn} if drawn else {})
                prompts.boxes.update({t: boxed} if boxed else {})
            if boxes and t == frame:
                corners = [parse_box(box) for box in boxes]
                boxed = checked_boxes(corners, size, legend.objects | reserved)
                prompts.boxes.setdefault(t, {}).update(boxed)
                legend.objects |= set(prompts.boxes[t])
            if clicks and t == frame:
                lists = [parse_clicks(text) for text in clicks]
                prompts.clicks[t] = checked_clicks(lists, size, legend.objects | reserved)
                legend.objects |= set(prompts.clicks[t])
    check_limits(size, len(legend.objects))
    if names:
        legend.name(names)
    prompts.names.update(legend.names)

    point_ids: set[Hashable] = set()
    for t, placed in _read_points(Path(points), video, frame).items() if points else ():
        if t in span:
            prompts.points[t] = checked_points(placed, size, point_ids)
            point_ids |= set(placed)
    for t in (t for t in prompts.frames if t not in span):
        for kind in (prompts.masks, prompts.boxes, prompts.clicks):
            kind.pop(t, None)
    if prompts.frames:
        next(video.frames(prompts.frames[-1]))  # The video must be long enough.
    return prompts
