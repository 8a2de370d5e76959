"""Reads and writes CSV files."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from dmp_jax.common.errors import InputError

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def as_text(name: str) -> str:
    """Quotes a user's name that a spreadsheet would run as a formula."""
    return f"'{name}" if name.startswith(_FORMULA) else name


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell.removeprefix("'") if cell[1:].startswith(_FORMULA) else cell


def write_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Writes the rows, as they come."""
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def read_table(path: Path) -> list[tuple[int, list[str]]]:
    """A user's table, as a spreadsheet in any locale saves it.

    Returns:
        Each row that is not blank, with its line's number. All are as long as the first.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        text = path.read_text("utf-8-sig")
        delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        table = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(table.line_num, [cell.strip() for cell in row]) for row in table]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None
    if not (rows := [(line, row) for line, row in rows if any(row) and row[0][:4] != "sep="]):
        raise InputError(f"{path} is empty")
    width = len(rows[0][1])
    for line, _ in (x for x in rows if any(x[1][width:])):
        raise InputError(
            f"line {line} of {path} has more values than the header has names: "
            f"put quotes around a value that holds {delimiter!r}"
        )
    return [(line, (row + [""] * width)[:width]) for line, row in rows]
