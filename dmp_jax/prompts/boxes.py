"""Boxes as people give them: (x0, y0, x1, y1), the first and last pixels inside."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from dmp_jax.common.config import check_limits
from dmp_jax.common.errors import InputError, size_of

Box = tuple[int, int, int, int]
Boxes = dict[int, Box]

_MAX_SHARE = 0.95  # Of the frame.


def parse_box(text: str) -> list[float]:
    """The four numbers of "x0,y0,x1,y1"."""
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise InputError(f"a box is four numbers, x0,y0,x1,y1, not {text!r}") from None
    return [x0, y0, x1, y1]


def numbered(prompts: Any, count: int, size: tuple[int, ...], known: Collection[int]) -> list[int]:
    """The ids of `count` objects: a mapping's keys, or else the lowest that are not `known`."""
    unused = (number for number in itertools.count(1) if number not in known)
    ids = list(prompts if isinstance(prompts, Mapping) else itertools.islice(unused, count))
    check_limits(size, len({*known, *ids}))
    if any(number not in range(1, 256) for number in ids):
        raise InputError("the id of an object must be a whole number from 1 to 255")
    return [int(number) for number in ids]


def checked_boxes(boxes: Any, size: tuple[int, ...], known: Collection[int] = ()) -> Boxes:
    """A mapping from id to whole pixels, if all boxes lie in a frame of `size`.

    The rows of an array are new objects, numbered from 1 without the ids that are `known`.
    """
    named = isinstance(boxes, Mapping)
    try:
        corners = np.array(list(boxes.values()) if named else boxes, float).round()
    except (TypeError, ValueError):
        raise InputError("a box is four numbers (x0, y0, x1, y1)") from None
    if corners.ndim != 2 or corners.shape[1] != 4 or not len(corners):
        raise InputError(f"boxes must have the shape (N, 4) with N > 0, not {corners.shape}")
    ids = numbered(boxes, len(corners), size, known)
    extent = np.array(size[1::-1])
    for box in corners:
        low, high, name = box[:2], box[2:], "the box " + ",".join(f"{x:g}" for x in box)
        if not (low <= high).all():
            raise InputError(f"{name} ends before it begins: give two corners, not a size")
        if (low < 0).any() or (high > extent).any() or (low >= extent).any():
            raise InputError(f"{name} is outside the frame of {size_of(size)}")
        if np.prod((high + 1 - low) / extent) > _MAX_SHARE:
            raise InputError(f"{name} leaves too little background to tell the object from")
    pixels = np.minimum(corners, np.tile(extent - 1, 2)).astype(int).tolist()
    return {number: tuple(box) for number, box in zip(ids, pixels, strict=True)}


def box_around(inside: Bool[np.ndarray, "H W"]) -> Box:
    """The tight box of an object."""
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    return x, y, x + width - 1, y + height - 1


def filled(box: Box, size: tuple[int, ...]) -> Bool[np.ndarray, "H W"]:
    """The pixels of a box."""
    inside = np.zeros(size[:2], bool)
    inside[box[1] : box[3] + 1, box[0] : box[2] + 1] = True
    return inside


def stacked(objects: Mapping[int, Bool[np.ndarray, "H W"]]) -> UInt8[np.ndarray, "H W"]:
    """A mask with each object's pixels under its id. Where two overlap, the smaller is in front."""
    mask = np.zeros((), np.uint8)
    for number in sorted(objects, key=lambda k: -np.count_nonzero(objects[k])):
        mask = np.where(objects[number], np.uint8(number), mask)
    return mask
