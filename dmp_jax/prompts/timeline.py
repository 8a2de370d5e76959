"""What the user marked, and in which frames."""

import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.config import check_limits
from dmp_jax.common.errors import InputError
from dmp_jax.media.frames import list_images
from dmp_jax.media.indexed import ids_in
from dmp_jax.media.video import Video
from dmp_jax.prompts.boxes import Boxes, checked_boxes, parse_box
from dmp_jax.prompts.masks import checked_mask, read_mask
from dmp_jax.prompts.points import Points, checked_points, read_points

Mask = UInt8[np.ndarray, "H W"]


@dataclasses.dataclass(frozen=True)
class Prompts:
    """Prompts by frame number. A mask may be a file, which is read when it is due."""

    masks: dict[int, Mask | Path] = dataclasses.field(default_factory=dict)
    points: dict[int, Points] = dataclasses.field(default_factory=dict)
    boxes: dict[int, Boxes] = dataclasses.field(default_factory=dict)

    @property
    def frames(self) -> list[int]:
        """The frames that have a prompt, in order."""
        return sorted({*self.masks, *self.points, *self.boxes})

    def at(
        self, frame: int, size: tuple[int, ...]
    ) -> tuple[Mask | None, Points | None, Boxes | None]:
        """A frame's mask, points and boxes, if it has any."""
        mask = self.masks.get(frame)
        mask = _fitted(mask, size) if isinstance(mask, Path) else mask
        return mask, self.points.get(frame), self.boxes.get(frame)


def _fitted(path: Path, size: tuple[int, ...]) -> Mask:
    """Tools round a 16:9 width to 853 or to 854, so a side may be off by one pixel."""
    mask = read_mask(path)
    if abs(np.subtract(mask.shape, size)).max() == 1:
        mask = np.asarray(cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST), np.uint8)
    try:
        return checked_mask(mask, size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def masks_by_frame(folder: Path, video: Video) -> dict[int, Mask | Path]:
    """A folder's masks, each named as its frame: by the image's name, or by number in a file."""
    numbers = {image.stem: number for number, image in enumerate(video.images)}
    found: dict[int, Mask | Path] = {}
    for path in list_images(folder):
        by_number = int(path.stem) if path.stem.isdecimal() and not numbers else None
        number = numbers.get(path.stem, by_number)
        if number is None:
            raise InputError(f"{path} is not named as any frame of {video.path}")
        if number in found:
            raise InputError(f"{folder} has two masks for frame {number}")
        found[number] = path
    if not found:
        raise InputError(f"{folder} holds no masks")
    return found


def read_prompts(
    video: Video,
    span: range,
    frame: int,
    mask: str | None,
    points: str | None,
    boxes: Sequence[str] = (),
    known: Sequence[int] = (),
) -> Prompts:
    """The prompts within `span`, all checked. One that names no frame belongs to `frame`.

    Boxes take the lowest ids that are neither `known` nor in any mask.
    """
    size = next(video.frames(span.start)).rgb.shape[:2]
    masks: dict[int, Mask | Path] = {}
    if mask:
        masks = masks_by_frame(Path(mask), video) if Path(mask).is_dir() else {frame: Path(mask)}
    marked = read_points(points, frame) if points else {}
    prompts = Prompts(
        {t: x for t, x in masks.items() if t in span},
        {t: x for t, x in marked.items() if t in span},
    )
    objects = set(known)
    names: set[Hashable] = set()
    for number in prompts.frames:
        drawn, placed, _ = prompts.at(number, size)
        objects |= set(ids_in(drawn))
        names |= set(checked_points(placed, size, names) if placed else ())
    check_limits(size, len(objects))
    if boxes and frame in span:
        prompts.boxes[frame] = checked_boxes([parse_box(box) for box in boxes], size, objects)
    if prompts.frames:
        next(video.frames(prompts.frames[-1]))  # The video must be long enough.
    return prompts
