"""Gives the shapes of annotation files their frames, and the ids of a job."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, blaming, size_of
from dmp_jax.media.video import Video
from dmp_jax.prompts.annotations import HOLES, Annotated, Shape, as_annotations, read_annotations
from dmp_jax.prompts.boxes import Boxes, checked_boxes, stacked
from dmp_jax.prompts.legend import Legend
from dmp_jax.prompts.masks import fitted
from dmp_jax.prompts.numbering import by_frame

_BREAK = r"[_.\- ]"  # Between a video's name and a frame's number.


class ShapeFile(NamedTuple):
    """One frame's shapes by the job's ids. Like a `MaskFile`, it is drawn only when it is due."""

    path: Path
    shapes: dict[int, list[Shape]]
    holes: list[Shape]

    @property
    def objects(self) -> list[int]:
        """The ids that it marks."""
        return list(self.shapes)

    def read(self, size: tuple[int, ...]) -> UInt8[np.ndarray, "H W"]:
        """The mask. Where two objects overlap, the smaller is in front."""

        def union(shapes: list[Shape]) -> np.ndarray:
            return np.logical_or.reduce([shape.pixels() for shape in shapes if shape.pixels])

        with as_annotations(self.path):
            holes = union(self.holes)
            mask = stacked({k: union(shapes) > holes for k, shapes in self.shapes.items()})
        with blaming(self.path):
            for number in (k for k in self.shapes if k not in mask):
                raise InputError(f"no pixel is left of the shape {self.shapes[number][0].label!r}")
            return fitted(mask, size)


def _of_video(images: list[Annotated], video: Video) -> list[Annotated]:
    """One file may serve many videos. Each image then has its video's name in its own, or path."""
    stem = video.path.stem
    if named := (
        [x for x in images if x.image.parent.name == stem]
        or [x for x in images if x.image.stem == stem and not (video.images and stem.isdecimal())]
        or [x for x in images if re.match(re.escape(stem) + _BREAK, x.image.stem)]
    ):
        return named
    sibling = re.sub("[0-9]+", "[0-9]+", re.escape(stem)) + f"($|{_BREAK})"
    numbered = len(images) > 1 and not stem.isdecimal() and re.match(sibling, images[0].image.stem)
    if numbered or len({x.image.parent for x in images}) > 1:
        raise InputError(f"{images[0].path} has shapes for other videos, but none for {stem}")
    return images


def annotated_frames(
    paths: Sequence[Path], video: Video, frame: int | None
) -> dict[int, Annotated]:
    """The files' images by frame. A lone one that is no frame's own goes to `frame`, if given."""
    if not (images := _of_video([x for path in paths for x in read_annotations(path)], video)):
        raise InputError(f"{paths[0]} holds no shapes")
    own = any(image.stem == images[0].image.stem for image in video.images)
    if len(images) == 1 and frame is not None and not own:
        return {frame: images[0]}
    return by_frame(((x.image.stem, x) for x in images), video)


def objects_of(
    image: Annotated, size: tuple[int, ...], legend: Legend
) -> tuple[ShapeFile | None, Boxes]:
    """An image's drawn objects, and those that have only a box. `legend` learns their names."""
    if abs(np.subtract(image.size, size)).max() > 1:
        raise InputError(f"{image} is {size_of(image.size)}, but the frames are {size_of(size)}")
    shapes = [shape for shape in image.shapes if shape.label not in HOLES]
    objects = collections.defaultdict(list)
    with blaming(image.path):
        ids = legend.identify(image.image.name, [(x.label, x.group) for x in shapes])
        for number, shape in zip(ids, shapes, strict=True):
            objects[number].append(shape)
        drawn = {k: parts for k, parts in objects.items() if any(x.pixels for x in parts)}
        last = np.tile(np.subtract(size[::-1], 1), 2)
        boxes = {k: np.clip(x[0].box, 0, last) for k, x in objects.items() if k not in drawn}
        checked = checked_boxes(boxes, size) if boxes else {}
    file = ShapeFile(image.path, drawn, [x for x in image.shapes if x.label in HOLES])
    if drawn:
        file.read(size)  # A fault should show now, not when its frame is due.
    return file if drawn else None, checked
