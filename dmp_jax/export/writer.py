"""The files of a tracked video."""

import contextlib
import csv
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dmp_jax.common.tables import as_text
from dmp_jax.media import overlay
from dmp_jax.media.frames import Frame
from dmp_jax.media.indexed import centroid, write_mask
from dmp_jax.media.png import cut_out, write_png
from dmp_jax.media.video import Video
from dmp_jax.prompts.boxes import box_around
from dmp_jax.tracking.result import Result

OVERLAY, MASKS, OBJECTS = "overlay.mp4", "masks", "objects.csv"
POINTS, CUTOUTS, STATE = "points.csv", "cutouts", "state.safetensors"
NAMES = (MASKS, OVERLAY, OBJECTS, POINTS, CUTOUTS, STATE)

HEADERS = {
    OBJECTS: (
        "frame",
        "id",
        "x0",
        "y0",
        "x1",
        "y1",
        "area",
        "confidence",
        "time",
        "cx",
        "cy",
        "name",
    ),
    POINTS: ("frame", "id", "x", "y", "visible", "confidence", "time"),
}
FIRST_COLUMNS = {OBJECTS: 8, POINTS: 6}  # Tables from release 0.1.0 have only these.

Rows = dict[str, list[list[str]]]  # Of one frame, by the table's name.


def names_for(objects: bool, points: bool, cutouts: bool) -> list[str]:
    """Which of `NAMES` a run writes."""
    return [OVERLAY, *[POINTS] * points, *[MASKS, OBJECTS, *[CUTOUTS] * cutouts] * objects]


def _object_rows(result: Result, time: str, names: Mapping[int, str]) -> Iterator[tuple]:
    for number, value in result.confidence.items():
        area = np.count_nonzero(inside := result.mask == number)
        corners = box_around(inside) if area else ("",) * 4
        centre = [f"{x:.3f}" for x in centroid(inside)] if area else ("",) * 2
        name = as_text(names.get(number, ""))
        yield number, *corners, area, f"{value * bool(area):.4f}", time, *centre, name


def _point_rows(result: Result, time: str) -> Iterator[tuple]:
    columns = (x.tolist() for x in (result.points, result.visible, result.point_confidence))
    for name, (x, y), visible, value in zip(result.point_ids, *columns, strict=True):
        yield as_text(str(name)), f"{x:.3f}", f"{y:.3f}", int(visible), f"{value:.4f}", time


@contextlib.contextmanager
def result_files(
    folder: Path,
    video: Video,
    first: Frame,
    wanted: Collection[str],
    names: Mapping[int, str] | None = None,
) -> Iterator[Callable[..., None]]:
    """Gives a function that adds a frame and its result to the overlay and the `wanted` of `NAMES`.

    It also takes the rows that the tables had for that frame, whose `FIRST_COLUMNS` then stay.
    """
    from dmp_jax.media.movie import VideoWriter

    names = names or {}
    origin = (next(video.frames()) if first.number else first).time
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

        def write(frame: Frame, result: Result, earlier: Rows | None = None) -> None:
            if MASKS in wanted:
                write_mask(folder / MASKS / f"{frame.name}.png", result.mask)
            if CUTOUTS in wanted:
                rgba = cut_out(frame.rgb, (result.mask > 0) * np.uint8(255))
                write_png(folder / CUTOUTS / f"{frame.name}.png", rgba)
            time = f"{float(frame.time - origin):.6f}"
            fresh = {OBJECTS: _object_rows(result, time, names), POINTS: _point_rows(result, time)}
            for name, table in tables.items():
                for k, cells in enumerate(fresh[name]):
                    kept = earlier[name][k][: FIRST_COLUMNS[name]] if earlier else [frame.number]
                    table.writerow([*kept, *cells[len(kept) - 1 :]])
            marks = result.mask, result.points, result.visible
            movie.write(overlay.draw(frame.rgb, *marks, names, result.point_ids), frame.time)

        yield write
