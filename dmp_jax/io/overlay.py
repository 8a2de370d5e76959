"""Paints masks over frames."""

import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.io.masks import PALETTE

Box = tuple[int, int, int, int]  # x, y, width, height

# The masks' hues, at full brightness so that they show on dark footage.
_COLOURS = (PALETTE * (255 / np.maximum(PALETTE.max(1, keepdims=True), 1))).round()


def paint(
    rgb: UInt8[np.ndarray, "H W 3"], mask: UInt8[np.ndarray, "H W"], boxes: dict[int, Box]
) -> np.ndarray:
    """Tints and outlines each object. `boxes` gives the bounding box of each id."""
    canvas = rgb.copy()
    for number, (x, y, width, height) in boxes.items():
        if not width:
            continue
        colour = _COLOURS[number].tolist()
        patch = canvas[y : y + height, x : x + width]
        inside = (mask[y : y + height, x : x + width] == number).view(np.uint8)
        tinted = cv2.transform(patch, np.column_stack([0.6 * np.eye(3), 0.4 * _COLOURS[number]]))
        cv2.copyTo(tinted, inside, patch)
        outlines, _ = cv2.findContours(
            inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y)
        )
        cv2.drawContours(canvas, outlines, -1, colour, max(1, round(min(mask.shape) / 400)))
    return canvas
