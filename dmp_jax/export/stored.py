"""Reads the tables and masks of a tracked video back."""

import csv
import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.common.tables import from_text
from dmp_jax.export.writer import FIRST_COLUMNS, HEADERS, MASKS, OBJECTS, POINTS, Rows
from dmp_jax.media.frames import Frame
from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import Video
from dmp_jax.tracking.result import Result


def rows(path: Path) -> Iterator[list[str]]:
    """A table's rows below its header. None if it is not there, or is not one of ours."""
    if path.is_file():
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            ours = HEADERS[path.name], HEADERS[path.name][: FIRST_COLUMNS[path.name]]
            if file.readline().rstrip("\r\n") in map(",".join, ours):
                yield from (row for row in csv.reader(file) if row and row[0].isdecimal())


def names_in(table: Iterable[list[str]]) -> dict[int, str]:
    """Every object of `OBJECTS`, with the last name that it is given there, or ""."""
    names: dict[int, str] = {}
    for row in table:
        cells = dict(zip(HEADERS[OBJECTS], row, strict=False))
        if cells.get("id", "").isdecimal():
            names[int(row[1])] = from_text(cells.get("name", "")) or names.get(int(row[1]), "")
    return names


def by_frame(
    video: Video, tables: Mapping[str, Iterable[list[str]]]
) -> Iterator[tuple[Frame, Rows]]:
    """Each frame that the tables mention, with its rows in each."""
    merged = heapq.merge(
        *(zip(itertools.repeat(name), table) for name, table in tables.items()),
        key=lambda entry: int(entry[1][0]),
    )
    frames, last = None, -1
    for number, entries in itertools.groupby(merged, lambda entry: int(entry[1][0])):
        found: Rows = {name: [] for name in HEADERS}
        for name, row in entries:
            found[name].append(row)
        if number < last:
            raise InputError(f"{name} is not in the order of its frames: sort it by frame")
        frames, last = frames or video.frames(number), number
        if (frame := next((x for x in frames if x.number == number), None)) is None:
            raise InputError(f"{video.path} ends before frame {number}, which the results hold")
        yield frame, found


def mask_of(folder: Path, frame: Frame) -> UInt8[np.ndarray, "H W"]:
    """The mask as it is stored now, with any changes that the user made to it."""
    mask = read_ids(path := folder / MASKS / f"{frame.name}.png")
    if mask.shape != frame.rgb.shape[:2]:
        sizes = f"{size_of(mask.shape)}, but the frames are {size_of(frame.rgb.shape)}"
        raise InputError(f"{path} is {sizes}")
    return mask


def result_of(frame: Frame, found: Rows, mask: UInt8[np.ndarray, "H W"] | None) -> Result:
    """A frame's rows and mask, as the tracker gave them."""
    try:
        confidence = {int(row[1]): float(row[7]) for row in found[OBJECTS]}
        points = np.array([row[2:6] for row in found[POINTS]], float).reshape(len(found[POINTS]), 4)
    except (ValueError, IndexError):
        raise InputError(f"a row of frame {frame.number} in the tables lacks a number") from None
    names = tuple(from_text(row[1]) for row in found[POINTS])
    mask = np.zeros(frame.rgb.shape[:2], np.uint8) if mask is None else mask
    return Result(
        frame.number, mask, confidence, names, points[:, :2], points[:, 2] > 0, points[:, 3]
    )
