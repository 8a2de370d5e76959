"""Writes names on a picture, each beside what it names and over nothing that matters."""

import functools
from pathlib import Path

import matplotlib
import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

_LONGEST = 32  # Characters.


@functools.lru_cache(1024)
def _lettering(text: str, size: int) -> tuple[UInt8[np.ndarray, "h w"], UInt8[np.ndarray, "h w"]]:
    """The coverage of the letters, and of the dark rim that sets them off from any footage."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
    text = " ".join(text.split())[:_LONGEST]
    rim = max(1, size // 10)
    left, top, right, bottom = map(int, font.getbbox(text, stroke_width=rim))
    layers = []
    for width in (0, rim):
        image = Image.new("L", (right - left + 1, bottom - top + 1))
        ImageDraw.Draw(image).text((-left, -top), text, 255, font, stroke_width=width)
        layers.append(np.asarray(image))
    return layers[0], layers[1]


def write_label(
    canvas: UInt8[np.ndarray, "H W 3"],
    taken: UInt8[np.ndarray, "H W"],
    text: str,
    box: tuple[int, ...],
    colour: list[float],
) -> None:
    """Writes `text` on a side of `box` (x, y, width, height) where nothing is `taken` yet.

    A large box may hold its label itself. If there is no room at all, the label is left out.
    """
    letters, rim = _lettering(text, max(11, round(min(canvas.shape[:2]) / 55)))
    (high, wide), (x, y, width, height) = rim.shape, box
    centre, middle = x + (width - wide) // 2, y + (height - high) // 2
    above, below, before, after = y - high - 2, y + height + 2, x - wide - 2, x + width + 2
    places = [(centre, above), (centre, below), (after, middle), (before, middle)]
    places += [(after, above), (before, above), (after, below), (before, below)]
    limit = np.subtract(canvas.shape[1::-1], (wide, high))
    if (limit < 0).any():
        return
    inside = np.clip([*places, (centre, middle)], 0, limit).tolist()
    *beside, within = (np.s_[top : top + high, left : left + wide] for left, top in inside)
    roomy = width > 2 * wide and height > 4 * high
    if area := next((x for x in beside if not taken[x].any()), within if roomy else None):
        light = np.add(colour, 255) / 510
        shaded = canvas[area] * (1 - rim[..., None] / 255)
        canvas[area] = (shaded + letters[..., None] * light).clip(0, 255)
        taken[area] = 1
