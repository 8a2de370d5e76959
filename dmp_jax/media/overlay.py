"""Paints masks, points and their names over frames."""

from collections.abc import Hashable, Mapping, Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from dmp_jax.media.indexed import PALETTE
from dmp_jax.media.labels import write_label

# The masks' hues, at full brightness so that they show on dark footage.
_COLOURS = (PALETTE * (255 / np.maximum(PALETTE.max(1, keepdims=True), 1))).round()
_SMALL = 30  # An object is small if the frame's shorter side is so many times its length.
_MOST_LABELS = 100  # Of points. A larger crowd has none.


def object_label(number: int, names: Mapping[int, str]) -> str:
    """An object's id, after its name if it has one."""
    return f"{names.get(number, '')} {number}".strip()


def draw(
    rgb: UInt8[np.ndarray, "H W 3"],
    mask: UInt8[np.ndarray, "H W"],
    xy: Float[np.ndarray, "P 2"],
    visible: Bool[np.ndarray, " P"],
    names: Mapping[int, str] | None = None,
    point_ids: Sequence[Hashable] = (),
) -> UInt8[np.ndarray, "H W 3"]:
    """A copy of the frame with each object and point marked.

    Objects are labelled if `names` is given, though it be empty, and points if `point_ids` is.
    """
    canvas, labels = rgb.copy(), []
    for number in np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256])).tolist():
        if number:
            box = _outline(canvas, mask, number)
            if names is not None:
                labels.append((object_label(number, names), box, _COLOURS[number].tolist()))
    taken = mask.copy()
    radius = max(1.5, min(mask.shape) / 250)
    fine = 4  # Bits of sub-pixel precision.
    centres = np.clip(xy * 2**fine, -(2**20), 2**20).round().astype(int).tolist()
    for row, (centre, seen) in enumerate(zip(centres, visible, strict=True)):
        colour, size = _COLOURS[1 + row % 63].tolist(), round(radius * 2**fine * (2 - int(seen)))
        cv2.circle(canvas, centre, size, colour, cv2.FILLED if seen else 1, cv2.LINE_AA, fine)
        if 0 < len(point_ids) <= _MOST_LABELS and _in_frame(xy[row], mask.shape):
            cv2.circle(taken, centre, size, (1,), cv2.FILLED, shift=fine)
            reach = size // 2**fine + 1
            box = (*(round(x) - reach for x in xy[row]), 2 * reach + 1, 2 * reach + 1)
            labels.append((str(point_ids[row]), box, colour))
    for label in labels:
        write_label(canvas, taken, *label)
    return canvas


def _in_frame(xy: Float[np.ndarray, " 2"], size: tuple[int, ...]) -> bool:
    return bool(((xy > -1) & (xy < size[::-1])).all())


def _outline(canvas: np.ndarray, mask: UInt8[np.ndarray, "H W"], number: int) -> tuple[int, ...]:
    """Tints and outlines an object, and gives its box. A small one is only ringed, and so shows."""
    x, y, width, height = cv2.boundingRect((mask == number).view(np.uint8))
    colour, line = _COLOURS[number].tolist(), max(1, round(min(mask.shape) / 400))
    small = max(width, height) * _SMALL < min(mask.shape)
    pad = line + small
    area = np.s_[max(y - pad, 0) : y + height + pad, max(x - pad, 0) : x + width + pad]
    patch, inside = canvas[area], (mask[area] == number).view(np.uint8)

    def widened(pixels: int) -> np.ndarray:
        return cv2.dilate(
            inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
        )

    if not small:
        tinted = cv2.transform(patch, np.column_stack([0.6 * np.eye(3), 0.4 * _COLOURS[number]]))
        cv2.copyTo(tinted, inside, patch)
    # The line lies outside the object, and leaves its neighbours alone too.
    patch[(widened(pad) > widened(small)) & (mask[area] == 0)] = colour
    return x - pad, y - pad, width + 2 * pad, height + 2 * pad
