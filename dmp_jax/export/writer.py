"""The files of a tracked video."""

import contextlib
import csv
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dmp_jax.common.tables import as_text
from dmp_jax.media import overlay
from dmp_jax.media.frames import Frame
from dmp_jax.media.indexed import write_mask
from dmp_jax.media.video import Video
from dmp_jax.prompts.boxes import box_around
from dmp_jax.tracking.result import Result

OVERLAY, MASKS, OBJECTS = "overlay.mp4", "masks", "objects.csv"
POINTS, CUTOUTS, STATE = "points.csv", "cutouts", "state.safetensors"
NAMES = (MASKS, OVERLAY, OBJECTS, POINTS, CUTOUTS, STATE)

HEADERS = {
    OBJECTS: ("frame", "id", "x0", "y0", "x1", "y1", "area", "confidence"),
    POINTS: ("frame", "id", "x", "y", "visible", "confidence"),
}


def names_for(objects: bool, points: bool, cutouts: bool) -> list[str]:
    """Which of `NAMES` a run writes."""
    return [OVERLAY, *[POINTS] * points, *[MASKS, OBJECTS, *[CUTOUTS] * cutouts] * objects]


def _object_rows(result: Result) -> Iterator[tuple]:
    for number, value in result.confidence.items():
        area = np.count_nonzero(inside := result.mask == number)
        corners = box_around(inside) if area else ("",) * 4
        yield number, *corners, area, f"{value * bool(area):.4f}"


def _point_rows(result: Result) -> Iterator[tuple]:
    columns = (x.tolist() for x in (result.points, result.visible, result.point_confidence))
    for name, (x, y), visible, value in zip(result.point_ids, *columns, strict=True):
        yield as_text(str(name)), f"{x:.3f}", f"{y:.3f}", int(visible), f"{value:.4f}"


@contextlib.contextmanager
def result_files(
    folder: Path, video: Video, first: Frame, wanted: Collection[str]
) -> Iterator[Callable[[Frame, Result], None]]:
    """Gives a function that adds one frame to the overlay and to the `wanted` of `NAMES`."""
    from dmp_jax.media.mp4 import VideoWriter

    with contextlib.ExitStack() as stack:
        movie = VideoWriter(folder / OVERLAY, first, video.rate, video.tick)
        stack.callback(movie.close)
        tables: dict[str, Any] = {}
        for name in {*wanted} & {*HEADERS}:
            file = stack.enter_context((folder / name).open("w", newline="", encoding="utf-8"))
            tables[name] = csv.writer(file, lineterminator="\n")
            tables[name].writerow(HEADERS[name])
        for name in {*wanted} & {MASKS, CUTOUTS}:
            (folder / name).mkdir()

        def write(frame: Frame, result: Result) -> None:
            if MASKS in wanted:
                write_mask(folder / MASKS / f"{frame.name}.png", result.mask)
            if CUTOUTS in wanted:
                # What is cut away is erased, not just hidden.
                inside = (result.mask > 0)[..., None]
                rgba = np.dstack([frame.rgb, np.full_like(result.mask, 255)]) * inside
                Image.fromarray(rgba).save(folder / CUTOUTS / f"{frame.name}.png", compress_level=1)
            if OBJECTS in wanted:
                tables[OBJECTS].writerows((frame.number, *row) for row in _object_rows(result))
            if POINTS in wanted:
                tables[POINTS].writerows((frame.number, *row) for row in _point_rows(result))
            canvas = overlay.draw(frame.rgb, result.mask, result.points, result.visible)
            movie.write(canvas, frame.time)

        yield write
