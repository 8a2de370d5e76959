"""Paints masks over frames, and writes the result as H.264 with the source's timing."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.io.masks import PALETTE
from dmp_jax.io.video import Frame

Box = tuple[int, int, int, int]  # x, y, width, height

# The masks' hues, at full brightness so that they show on dark footage.
_COLOURS = (PALETTE * (255 / np.maximum(PALETTE.max(1, keepdims=True), 1))).round()


def paint(rgb: UInt8[np.ndarray, "H W 3"], mask: UInt8[np.ndarray, "H W"], boxes: dict[int, Box]) -> np.ndarray:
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
        outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y))
        cv2.drawContours(canvas, outlines, -1, colour, max(1, round(min(mask.shape) / 400)))
    return canvas


class VideoWriter:
    """An MP4 whose frames keep their times, counted from the first. Close it to finish the file."""

    def __init__(self, path: Path, first: Frame, rate: Fraction, tick: Fraction) -> None:
        self._container = av.open(str(path.resolve()), "w", "mp4", {"movflags": "faststart"})
        # Without B-frames, the file's duration stays right when frames come at uneven times.
        options = {"preset": "superfast", "crf": "21", "bf": "0"}
        self._stream = self._container.add_stream("libx264", rate.limit_denominator(65535), options)
        # Players want 4:2:0, which needs even sides.
        self._stream.height, self._stream.width = (n + n % 2 for n in first.rgb.shape[:2])
        codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base, codec.sample_aspect_ratio = "yuv420p", tick, first.aspect
        codec.colorspace, codec.color_range = 6, 1  # BT.601, limited range: what OpenCV gives.
        self._origin, self._tick, self._last = first.time, tick, -1

    def write(self, rgb: UInt8[np.ndarray, "H W 3"], time: Fraction) -> None:
        """Appends a frame that is shown at `time`, in the source's seconds."""
        rgb = cv2.copyMakeBorder(rgb, 0, len(rgb) % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
        picture = av.VideoFrame.from_ndarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), "yuv420p")
        self._last = max(self._last + 1, round((time - self._origin) / self._tick))
        picture.pts, picture.time_base = self._last, self._tick
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        """Writes the frames that the encoder still holds, and the index."""
        with self._container:
            self._container.mux(self._stream.encode())
