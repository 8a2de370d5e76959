"""The files of a tracked video: `masks/`, `overlay.mp4` and `objects.csv`."""

import contextlib
import csv
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.io import overlay
from dmp_jax.io.frames import Frame
from dmp_jax.io.masks import write_mask
from dmp_jax.io.video import Video

NAMES = ("masks", "overlay.mp4", "objects.csv")

Write = Callable[[Frame, UInt8[np.ndarray, "H W"], dict[int, float]], None]


@contextlib.contextmanager
def result_files(folder: Path, video: Video, first: Frame) -> Iterator[Write]:
    """Gives a function that adds one frame, its mask and its confidences to all three."""
    from dmp_jax.io.container import VideoWriter

    (folder / "masks").mkdir()
    movie = VideoWriter(folder / "overlay.mp4", first, video.rate, video.tick)
    with contextlib.closing(movie), (folder / "objects.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(("frame", "id", "x0", "y0", "x1", "y1", "area", "confidence"))

        def write(
            frame: Frame, mask: UInt8[np.ndarray, "H W"], confidence: dict[int, float]
        ) -> None:
            write_mask(folder / "masks" / f"{frame.name}.png", mask)
            boxes = {}
            for number, value in confidence.items():
                inside = (mask == number).view(np.uint8)
                x, y, width, height = cv2.boundingRect(inside)
                boxes[number] = x, y, width, height
                corners = (x, y, x + width - 1, y + height - 1) if width else ("",) * 4
                area = np.count_nonzero(inside)
                table.writerow((frame.number, number, *corners, area, f"{value * bool(area):.4f}"))
            movie.write(overlay.paint(frame.rgb, mask, boxes), frame.time)

        yield write
