"""Points as people give them: an array, a mapping or a CSV file."""

import csv
import itertools
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from dmp_jax.common.config import MAX_POINTS
from dmp_jax.common.errors import InputError, size_of

Points = dict[Hashable, Float[np.ndarray, " 2"]]

_MAX_BYTES = 2**26


def checked_points(points: Any, size: tuple[int, ...], known: Collection[Hashable] = ()) -> Points:
    """A mapping from id to (x, y), if all lie in a frame of `size`.

    The rows of an array are new points, numbered from 0 without the ids that are `known`.
    """
    named = isinstance(points, Mapping)
    try:
        xy = np.array(list(points.values()) if named else points, float)
    except (TypeError, ValueError):
        raise InputError("points must be pairs of numbers (x, y)") from None
    if xy.ndim != 2 or xy.shape[1] != 2 or not len(xy):
        raise InputError(f"points must have the shape (N, 2) with N > 0, not {xy.shape}")
    unused = (number for number in itertools.count() if number not in known)
    ids = list(points if named else itertools.islice(unused, len(xy)))
    if (count := len({*known, *ids})) > MAX_POINTS:
        raise InputError(f"{count} points exceed the limit of {MAX_POINTS}")
    inside = ((xy >= -0.5) & (xy <= np.array(size[1::-1]) - 0.5)).all(1)
    if not inside.all():
        (x, y), name = xy[inside.argmin()], ids[inside.argmin()]
        raise InputError(f"point {name} at ({x:g}, {y:g}) is outside the frame of {size_of(size)}")
    return dict(zip(ids, xy, strict=True))


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row that is not blank, with its line number, by lower-case column name."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large for the limit of {MAX_POINTS} points")
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        header = next(filter(str.strip, lines), "")
        delimiter = csv.Sniffer().sniff(header, ",;\t ").delimiter
        table = enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1)
        (_, names), *rows = (
            (n, [x.strip() for x in row]) for n, row in table if "".join(row).strip()
        )
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except (csv.Error, ValueError):
        names, rows = [], []
    names = [name.lower() for name in names]
    if any(names.count(name) != 1 for name in "xy") or max(map(names.count, ("frame", "id"))) > 1:
        raise InputError(f"{path} must begin with a header that names the columns x and y, once")
    for number, row in rows:
        if any(row[len(names) :]):
            raise InputError(f"line {number} of {path} has more values than the header has names")
    return [(number, dict(zip(names, row, strict=False))) for number, row in rows]


def read_points(path: str | Path, frame: int = 0) -> dict[int, Points]:
    """The points of each frame, from the columns `x`, `y` and optionally `frame` and `id`.

    Without those, the points belong to `frame` and are numbered from 0.
    """
    found: dict[int, Points] = {}
    for index, (line, row) in enumerate(_rows(Path(path))):
        try:  # A decimal comma that got this far is not a delimiter.
            cells = (row.get("frame", str(frame)), row.get("x", ""), row.get("y", ""))
            when, x, y = (float(cell.replace(",", ".")) for cell in cells)
            if not when.is_integer() or when < 0:
                raise ValueError
        except ValueError:
            raise InputError(f"line {line} of {path} needs a whole frame, an x and a y") from None
        name, points = row.get("id", str(index)), found.setdefault(int(when), {})
        if not name or name in points:
            raise InputError(f"line {line} of {path} needs an id that is new to frame {int(when)}")
        points[name] = np.array([x, y])
    if not found:
        raise InputError(f"{path} holds no points")
    return found
