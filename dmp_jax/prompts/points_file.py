"""Points in a CSV file, as spreadsheets, ImageJ and scripts save them."""

import csv
import io
import itertools
import re
import warnings
from pathlib import Path

import numpy as np

from dmp_jax.common.config import MAX_POINTS
from dmp_jax.common.errors import InputError, InputWarning
from dmp_jax.prompts.points import Points

Row = tuple[int, list[str]]  # A line's number, and its cells.

_MAX_BYTES = 2**26
_MAX_TITLE_LINES = 50
_NUMBER = r"(_?(id|no|nr|num|number|idx|index|name))?"
_FRAME = f"(frame|slice){_NUMBER}"
_ID = f"id|name|label|(point|track|keypoint|joint|landmark|marker|particle|body_?part){_NUMBER}"
_MAYBE_FRAME = re.compile(r"(.*_)?(frames?|slices?|time\w*|t|f|seconds?|secs?|ms|axis_0)(_.*)?")
_AXIS = re.compile(r"([xy])(?:_(?:px|pixels?))?")
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")  # A larger number would lie outside any frame.


def _name(cell: str) -> str:
    """A column's name in lower case with underscores. "X (px)" is x, but "X (mm)" is not."""
    name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
    return axis[1] if (axis := _AXIS.fullmatch(name)) else name


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """The first line that names x and y, and the rows below it that are not blank or comments."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large for the limit of {MAX_POINTS} points")
    try:
        lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
        for delimiter, top in itertools.product(",;\t ", range(min(len(lines), _MAX_TITLE_LINES))):
            first = re.sub("^# +" + r"| +(?=[(\[])" * (delimiter == " "), "", lines[top])
            table = csv.reader(
                [first, *lines[top + 1 :]], delimiter=delimiter, skipinitialspace=True
            )
            if {"x", "y"} <= set(map(_name, header := next(table))):
                break
        else:
            raise InputError(f"{path} needs a header that names the columns x and y, in pixels")
        rows = [(top + table.line_num, [cell.strip() for cell in row]) for row in table]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None
    if lines[top].startswith((" ,", " \t", '" "')):
        header[0] = " "  # The mark of ImageJ, over its column of row numbers.
    rows = [(n, row) for n, row in rows if any(row) and not lines[n - 1].startswith("# ")]
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"line {line} of {path} has more values than the header has names")
    return header, [(line, row + [""] * len(header)) for line, row in rows]


def _columns(path: Path, header: list[str], rows: list[Row]) -> dict[str, int]:
    """Where x, y, and any frame and id are. The user is told of each other column."""
    names = list(map(_name, header))
    found: dict[str, int] = {}
    for role, pattern in {"x": "x", "y": "y", "frame": _FRAME, "id": _ID}.items():
        columns = [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]
        if role == "frame" and len(columns) > 1:  # ImageJ writes Slice and Frame; one stays at 1.
            varied = [i for i in columns if any(row[i] != "1" for _, row in rows)]
            columns = varied or columns[-1:]
        if role == "id" and "id" in names:
            columns = [i for i in columns if names[i] == "id"]
        elif role == "id" and header[0] == " ":
            columns = [i for i in columns if names[i] != "label"]  # The title of the image.
        if len(columns) > 1:
            both = " and ".join(header[i] for i in columns)
            raise InputError(f"the columns {both} of {path} may each be the {role}: keep one")
        if columns:
            found[role] = columns[0]
    unused = [i for i, name in enumerate(names) if name and i not in found.values()]
    for i in unused:
        if "frame" not in found and _MAYBE_FRAME.fullmatch(names[i]):
            raise InputError(
                f"the column {header[i]} of {path} may hold frames: "
                "name it frame if it counts them from 0, or else remove it"
            )
    if unused:
        listed = ", ".join(header[i].strip() for i in unused)
        warnings.warn(f"{path}: these columns are not used: {listed}", InputWarning, stacklevel=2)
    return found


def _check_separators(path: Path, numbers: list[Row]) -> None:
    """Refuses "1,030" or "1.030", unless the file's other numbers show it to have decimals."""
    plain = "".join(x for _, row in numbers for x in row if not _THOUSANDS.fullmatch(x))
    decimal = "," if "," in plain else "."
    for line, row in numbers:
        for cell in row:
            if (_THOUSANDS.fullmatch(cell) and decimal not in cell) or {".", ","} <= set(cell):
                raise InputError(
                    f"line {line} of {path} has {cell}, which may hold a thousands separator: "
                    "write numbers without one, and with a decimal point"
                )


def read_points(path: str | Path, frame: int = 0) -> dict[int, Points]:
    """The points of each frame, from the columns `x`, `y` and optionally `frame` and `id`.

    Without those, the points belong to `frame` and are numbered from 0.
    """
    header, rows = _table(path := Path(path))
    if not rows:
        raise InputError(f"{path} holds no points")
    columns = _columns(path, header, rows)
    when, name = columns.get("frame"), columns.get("id")
    first = int(when is not None and (header[0] == " " or "slice" in header[when].lower()))
    numbers = [
        (line, [str(frame) if when is None else row[when], row[columns["x"]], row[columns["y"]]])
        for line, row in rows
    ]
    _check_separators(path, numbers)
    found: dict[int, Points] = {}
    for index, (line, cells) in enumerate(numbers):
        try:
            t, x, y = (float(cell.replace(",", ".")) for cell in cells)
            if not t.is_integer() or t < first:
                raise ValueError
        except ValueError:
            need = f"an x and a y{f', and a whole frame from {first}' * (when is not None)}"
            raise InputError(f"line {line} of {path} needs {need}") from None
        key = str(index) if name is None else rows[index][1][name]
        points = found.setdefault(int(t) - first, {})
        if name is not None and (not key or key in points):
            raise InputError(
                f"line {line} of {path} has no {header[name]} of its own in that frame"
            )
        points[key] = np.array([x, y])
    return found
