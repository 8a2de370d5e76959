"""Paints masks and points over frames."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from dmp_jax.media.indexed import PALETTE

# The masks' hues, at full brightness so that they show on dark footage.
_COLOURS = (PALETTE * (255 / np.maximum(PALETTE.max(1, keepdims=True), 1))).round()


def draw(
    rgb: UInt8[np.ndarray, "H W 3"],
    mask: UInt8[np.ndarray, "H W"],
    xy: Float[np.ndarray, "P 2"],
    visible: Bool[np.ndarray, " P"],
) -> UInt8[np.ndarray, "H W 3"]:
    """A copy of the frame with each object tinted and outlined, and each point marked."""
    canvas = rgb.copy()
    for number in np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256])).tolist():
        if not number:
            continue
        x, y, width, height = cv2.boundingRect((mask == number).view(np.uint8))
        colour = _COLOURS[number].tolist()
        patch = canvas[y : y + height, x : x + width]
        inside = (mask[y : y + height, x : x + width] == number).view(np.uint8)
        tinted = cv2.transform(patch, np.column_stack([0.6 * np.eye(3), 0.4 * _COLOURS[number]]))
        cv2.copyTo(tinted, inside, patch)
        outlines, _ = cv2.findContours(
            inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y)
        )
        cv2.drawContours(canvas, outlines, -1, colour, max(1, round(min(mask.shape) / 400)))
    _mark(canvas, xy, visible)
    return canvas


def _mark(
    canvas: np.ndarray, xy: Float[np.ndarray, "P 2"], visible: Bool[np.ndarray, " P"]
) -> None:
    """Draws each point: a disc if it is visible, else a ring. A crowd gets smaller ones."""
    fine = 4  # Bits of sub-pixel precision.
    radius = round(2**fine * max(2, min(canvas.shape[:2]) / (100 if len(xy) < 200 else 240)))
    centres = np.clip(xy * 2**fine, -(2**20), 2**20).round().astype(int).tolist()
    for row, (centre, seen) in enumerate(zip(centres, visible, strict=True)):
        colour = _COLOURS[1 + row % 63].tolist()
        cv2.circle(canvas, centre, radius, colour, cv2.FILLED if seen else 1, cv2.LINE_AA, fine)
