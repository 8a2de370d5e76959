"""What the user marked, and in which frames."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.config import check_limits
from dmp_jax.common.errors import InputError, InputWarning, blaming
from dmp_jax.media.frames import IMAGE_SUFFIXES, list_images
from dmp_jax.media.indexed import ids_in
from dmp_jax.media.video import Video
from dmp_jax.prompts.boxes import Boxes, checked_boxes, parse_box
from dmp_jax.prompts.clicks import Clicks, checked_clicks, parse_clicks
from dmp_jax.prompts.legend import Legend
from dmp_jax.prompts.masks import checked_mask, read_drawing
from dmp_jax.prompts.paint import Colour
from dmp_jax.prompts.points import Points, checked_points
from dmp_jax.prompts.points_file import read_points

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

    def read(self, size: tuple[int, ...]) -> Mask:
        """The mask, with the job's ids."""
        ids = np.array([self.ids.get(own, 0) for own in range(256)], np.uint8)
        return ids[_fitted(read_drawing(self.path).mask, size)]


@dataclasses.dataclass(frozen=True)
class Prompts:
    """Prompts by frame number."""

    masks: dict[int, Mask | MaskFile] = dataclasses.field(default_factory=dict)
    points: dict[int, Points] = dataclasses.field(default_factory=dict)
    boxes: dict[int, Boxes] = dataclasses.field(default_factory=dict)
    clicks: dict[int, Clicks] = dataclasses.field(default_factory=dict)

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
        drawn = mask.ids.values() if isinstance(mask, MaskFile) else ids_in(mask)
        return sorted({*drawn, *self.boxes.get(frame, ()), *self.clicks.get(frame, ())})

    def at(
        self, frame: int, size: tuple[int, ...]
    ) -> tuple[Mask | None, Points | None, Boxes | None, Clicks | None]:
        """A frame's mask, points, boxes and clicks, if it has any."""
        mask = self.masks.get(frame)
        mask = mask.read(size) if isinstance(mask, MaskFile) else mask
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
            for number, box in self.boxes.get(t, {}).items():
                lines.append(f"Frame {t}: id {number} in the box {','.join(map(str, box))}")
            for number, clicks in self.clicks.get(t, {}).items():
                lines.append(f"Frame {t}: id {number} at {clicks[0].x:g},{clicks[0].y:g}")
            if names := [repr(name) for name in self.points.get(t, ())]:
                more = f" and {len(names) - 5} more" * (len(names) > 5)
                lines.append(f"Frame {t}: points {', '.join(names[:5])}{more}")
        return lines


def _fitted(mask: Mask, size: tuple[int, ...]) -> Mask:
    """Tools round a 16:9 width to 853 or to 854, so a side may be off by one pixel."""
    if abs(np.subtract(mask.shape, size)).max() == 1:
        mask = np.asarray(cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST), np.uint8)
    return checked_mask(mask, size)


def _survey(path: Path, size: tuple[int, ...]) -> MaskFile:
    mask, colours, stored = read_drawing(path)
    with blaming(path):
        areas = np.bincount(_fitted(mask, size).ravel(), minlength=256)
    return MaskFile(path, stored, colours, {own: int(areas[own]) for own in colours}, {})


def _number_in(name: str) -> int | None:
    """The number in a name: of several, the one with the most digits."""
    runs = sorted(re.findall("[0-9]+", name), key=len)
    return int(runs[-1]) if runs and (len(runs) == 1 or len(runs[-2]) < len(runs[-1])) else None


def masks_by_frame(folder: Path, video: Video) -> dict[int, Path]:
    """A folder's masks. Each has the name of a frame's image, or a frame's number in its own."""
    names = [image.stem for image in video.images]
    by_name = {name: t for t, name in enumerate(names)}
    by_number: dict[int | None, list[int]] = {}
    for t, name in enumerate(names):
        by_number.setdefault(_number_in(name), []).append(t)
    found: dict[int, Path] = {}
    for path in list_images(folder, IMAGE_SUFFIXES | {".gif"}):
        if path.stem in by_name:
            frames = [by_name[path.stem]]
        elif (number := _number_in(path.stem)) is None:
            frames = []
        else:
            frames = by_number.get(number, []) if names else [number]
        if len(frames) != 1:
            raise InputError(f"{path} is not named as any frame of {video.path}")
        if frames[0] in found:
            raise InputError(f"{found[frames[0]]} and {path} are both for frame {frames[0]}")
        found[frames[0]] = path
    if not found:
        raise InputError(f"{folder} holds no masks")
    if not names and min(found) == 1:
        hint = f"{found[1]} went to the second frame, since frames count from 0"
        warnings.warn(hint, InputWarning, stacklevel=2)
    return found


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
) -> Prompts:
    """The prompts within `span`, all checked.

    Args:
        video: The frames that they belong to.
        span: The frames that are tracked. Earlier prompts count only for the numbering of objects.
        frame: Where those belong that name no frame.
        mask: An image, or a folder of them.
        points: A CSV file.
        boxes: Each as "x0,y0,x1,y1". They take the lowest ids that no mask stores.
        legend: The colours that already mean an object. It learns the new ones.
        known: The objects that are being tracked when `span` begins.
        clicks: Each object's, as `parse_clicks` reads them. They take the ids after the boxes.
    """
    size = next(video.frames(span.start)).rgb.shape[:2]
    paths = {}
    if mask:
        paths = masks_by_frame(Path(mask), video) if Path(mask).is_dir() else {frame: Path(mask)}
    files = {}
    for t in (t for t in paths if t < span.stop):
        with contextlib.suppress(*[InputError] * (t not in span)):
            files[t] = _survey(paths[t], size)
    reserved = {own for file in files.values() if file.stored for own in file.colours}

    prompts = Prompts()
    for t in sorted({*files, frame}):
        if t in span:
            legend.objects |= set(known)
        with contextlib.suppress(*[InputError] * (t not in span)):
            if t in files:
                with blaming(paths[t]):
                    ids = legend.assign(files[t].colours, files[t].stored, reserved)
                prompts.masks[t] = files[t]._replace(ids=ids)
            if boxes and t == frame:
                corners = [parse_box(box) for box in boxes]
                prompts.boxes[t] = checked_boxes(corners, size, legend.objects | reserved)
                legend.objects |= set(prompts.boxes[t])
            if clicks and t == frame:
                lists = [parse_clicks(text) for text in clicks]
                prompts.clicks[t] = checked_clicks(lists, size, legend.objects | reserved)
                legend.objects |= set(prompts.clicks[t])
    check_limits(size, len(legend.objects))

    names: set[Hashable] = set()
    for t, placed in read_points(points, frame).items() if points else ():
        if t in span:
            prompts.points[t] = checked_points(placed, size, names)
            names |= set(placed)
    for t in (t for t in prompts.frames if t not in span):
        for kind in (prompts.masks, prompts.boxes, prompts.clicks):
            kind.pop(t, None)
    if prompts.frames:
        next(video.frames(prompts.frames[-1]))  # The video must be long enough.
    return prompts
