"""The results that a folder already holds: which files they are, and how a range joins them."""

import contextlib
import csv
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError
from dmp_jax.common.tables import write_table
from dmp_jax.export.writer import CUTOUTS, HEADERS, MASKS, OBJECTS, OVERLAY, POINTS, STATE
from dmp_jax.media import overlay
from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import Video


def _rows(path: Path) -> Iterator[list[str]]:
    """A table's rows below its header. None if it is not there, or is not one of ours."""
    if path.is_file():
        with path.open(newline="", encoding="utf-8", errors="replace") as file:
            if file.readline() == ",".join(HEADERS[path.name]) + "\n":
                yield from (row for row in csv.reader(file) if row and row[0].isdecimal())


def unlisted(out: Path, video: Video | None = None) -> list[Path]:
    """The files of `dmp track` in a folder without a manifest, known by the tables among them.

    `video` gives the names of the masks if they are not the frames' numbers.
    """
    frames = {name: {int(row[0]) for row in _rows(out / name)} for name in HEADERS}
    tables = [name for name in HEADERS if frames[name]]
    if not (tables and (out / OVERLAY).is_file()):
        return []
    stems = {f"{t:05d}" for t in frames[OBJECTS]}
    if video and video.images:
        stems |= {video.name(t) for t in frames[OBJECTS] if t < len(video.images)}
    pictures = (f"{folder}/{stem}.png" for folder in (MASKS, CUTOUTS) for stem in stems)
    return [out / name for name in (OVERLAY, STATE, *tables, *pictures)]


def frame_of(name: str, numbers: dict[str, int]) -> int | None:
    """The frame of a mask or cut-out. `numbers` has a folder's frames, and is empty for a file."""
    if not (match := re.fullmatch(rf"(?:{MASKS}|{CUTOUTS})/([^/]+)\.png", name)):
        return None
    if not numbers and match[1].isdecimal() and match[1] == f"{int(match[1]):05d}":
        return int(match[1])
    return numbers.get(match[1])


def join(stage: Path, out: Path, owned: Collection[str], video: Video, span: range) -> None:
    """Extends the tables and the overlay in `stage`, which cover `span`, by the frames in `out`."""
    for name in (name for name in HEADERS if name in owned):
        before = (row for row in _rows(out / name) if int(row[0]) < span.start)
        after = (row for row in _rows(out / name) if int(row[0]) >= span.stop)
        with atomic.replacing(stage / name) as path:
            write_table(path, itertools.chain([HEADERS[name]], before, _rows(stage / name), after))
    with atomic.replacing(stage / OVERLAY) as path:
        _redraw(path, stage, out, video, span)


def _redraw(path: Path, stage: Path, out: Path, video: Video, span: range) -> None:
    """From the source and the stored results, so that the picture loses nothing with each redo."""
    from dmp_jax.media.mp4 import VideoWriter

    shown = {int(row[0]) for name in HEADERS for row in _rows(stage / name)}
    groups = itertools.groupby(_rows(stage / POINTS), lambda row: int(row[0]))
    marked, rows = next(groups, (None, iter(())))
    frames = (x for x in video.frames(min(shown), max(shown) + 1) if x.number in shown)
    first = next(frames)
    with contextlib.closing(VideoWriter(path, first, video.rate, video.tick)) as movie:
        for frame in itertools.chain([first], frames):
            mask = np.zeros(frame.rgb.shape[:2], np.uint8)
            with contextlib.suppress(InputError):  # Only points, or a mask that the user removed.
                stored = read_ids(
                    (stage if frame.number in span else out) / MASKS / f"{frame.name}.png"
                )
                mask = stored if stored.shape == mask.shape else mask
            points = np.zeros((0, 3))
            if marked == frame.number:
                points = np.array([row[2:5] for row in rows], float)
                marked, rows = next(groups, (None, iter(())))
            movie.write(overlay.draw(frame.rgb, mask, points[:, :2], points[:, 2] > 0), frame.time)
