"""Writes CSV files."""

import csv
from collections.abc import Iterable
from pathlib import Path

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
