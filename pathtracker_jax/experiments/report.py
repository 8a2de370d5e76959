"""Sets our results beside the published ones, as Markdown tables and plots."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pathtracker_jax.condition import PAPER, SHORTCUT_FREE, Condition
from pathtracker_jax.experiments import published
from pathtracker_jax.experiments.plan import TRACKERS, for_markers
from pathtracker_jax.experiments.results import Result, Score

Entry = Score | float | None  # Ours, a published figure, or a blank.

NAMES = ("report.md", *(f"table_{name}.png" for name in (TRACKERS, *published.TABLES)))
_INTRODUCTION = """# Pathtracker results

Accuracy in percent, with 95% intervals. Chance is 50, and a blank was not run. Of several I3D runs
for a cell, the best on the validation split is shown. "No shortcuts" is that same network on the
shortcut-free variant of its condition. InT and people are from Linsley et al. 2021.
"""


class Sheet(NamedTuple):
    """A table: for each row's label, an entry in each column."""

    title: str
    rows: dict[str, dict[str, Entry]]

    def markdown(self) -> str:
        """The table as text."""

        def line(cells: Iterable[object]) -> str:
            return "| " + " | ".join("" if x is None else str(x) for x in cells) + " |"

        columns = list(next(iter(self.rows.values())))
        rows = [line([label, *row.values()]) for label, row in self.rows.items()]
        head = [line(["Condition", *columns]), "|---" * (1 + len(columns)) + "|"]
        return "\n".join([f"## {self.title}", "", *head, *rows, ""])

    def plot(self, path: Path) -> None:
        """One line of marks for each row, ours with their intervals."""
        figure = Figure(figsize=(9, 1.6 + 0.26 * len(self.rows)), layout="constrained")
        axes = figure.subplots()
        for i, column in enumerate(next(iter(self.rows.values()))):
            marks = [
                (y, x.percent, *x.interval) if isinstance(x, Score) else (y, x, x, x)
                for y, x in enumerate(row[column] for row in self.rows.values())
                if x is not None
            ]
            if marks:
                y, x, low, high = np.array(marks).T
                style = "osD^v<>PX"[i] + "C" + str(i)
                axes.errorbar(x, y, xerr=abs(np.stack([low, high]) - x), fmt=style, label=column)
        axes.axvline(50, color="grey", linewidth=1)
        axes.set_yticks(range(len(self.rows)), list(self.rows))
        axes.set(title=self.title, xlabel="Accuracy, %", ylim=(len(self.rows), -1))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside lower center", ncols=4)
        figure.savefig(path, dpi=110)


def _label(condition: Condition, **hyperparameters: float) -> str:
    words = [f"{condition.frames} frames", f"{condition.distractors} dist."]
    words += [x.replace("_", " ") for x in (condition.speed, condition.variant, condition.motion)]
    words += [f"{name.replace('_', ' ')} {x:g}" for name, x in hyperparameters.items()]
    return ", ".join(word for word in words if word not in ("normal", "original", "authors"))


def _best(results: Sequence[Result], observer: str, tested: Condition, **run: Any) -> Result | None:
    """Of the matching results, the one that did best on validation, or else has the most videos."""
    matches = [
        result
        for result in results
        if (result.observer, result.condition) == (observer, tested)
        and run.items() <= result.run.items()
    ]
    return max(matches, key=lambda x: (x.validation or 0, x.score.total), default=None)


def _score(results: Sequence[Result], observer: str, tested: Condition, **run: Any) -> Entry:
    best = _best(results, observer, tested, **run)
    return best.score if best else None


def _markers(results: Sequence[Result], condition: Condition) -> Entry:
    return _score(results, "markers", condition) or _score(
        results, "markers", for_markers(condition)
    )


def _paper_sheet(results: Sequence[Result], name: str) -> Sheet:
    table, rows = published.TABLES[name], {}
    for condition, hyperparameters, accuracy in published.cells(name):
        run = dataclasses.asdict(condition) | {"width": table.width, "inputs": table.inputs}
        best = _best(results, "i3d", condition, **run | hyperparameters)
        fair = dataclasses.replace(condition, variant="shortcut_free")
        rows[_label(condition, **hyperparameters)] = {
            "Our I3D": best.score if best else None,
            "The paper": accuracy,
            "Markers only": _markers(results, condition),
            "Our I3D, no shortcuts": _score(results, "i3d", fair, **best.run) if best else None,
        }
    return Sheet(f"Table {name}: {table.title}", rows)


def _tracker_sheet(results: Sequence[Result]) -> Sheet:
    others = (x.condition for x in results if x.observer != "markers")
    others = (dataclasses.replace(condition, encoding="mixed") for condition in others)
    best_published: dict[Condition, float] = {}
    for cell in (*published.cells("1"), *published.cells("2")):
        best_published[cell.condition] = max(cell.accuracy, best_published.get(cell.condition, 0))
    rows = {}
    for condition in dict.fromkeys([*PAPER, *SHORTCUT_FREE, *others]):
        usual = condition in PAPER and condition.speed == "normal"
        key = (condition.frames, condition.distractors) if usual else (0, 0)
        engineered = dataclasses.replace(condition, encoding="engineered")
        rows[_label(condition)] = {
            "Motion, mixed": _score(results, "motion", condition),
            "Motion, engineered": _score(results, "motion", engineered),
            "Markers only": _markers(results, condition),
            "First and last frames": _score(results, "ends", condition),
            "DMP": _score(results, "dmp", condition),
            "Our I3D": _score(results, "i3d", condition),
            "The paper's I3D": best_published.get(condition),
            "InT": published.INT.get(key),
            "People": published.PEOPLE.get(key),
        }
    return Sheet("All observers", rows)


def unlisted(folder: Path) -> list[Path]:
    """A report's files in a folder without a manifest, known by its title."""
    page, title = folder / NAMES[0], _INTRODUCTION.splitlines()[0].encode()
    ours = page.is_file() and page.read_bytes().startswith(title)
    return [folder / name for name in NAMES if ours]


def write_report(folder: Path, results: Sequence[Result]) -> None:
    """Writes `report.md`, and a plot of each table that holds a result of a network or tracker."""
    sheets = {TRACKERS: _tracker_sheet(results)}
    sheets |= {name: _paper_sheet(results, name) for name in published.TABLES}
    parts = [_INTRODUCTION]
    for name, sheet in sheets.items():
        parts.append(sheet.markdown())
        if name == TRACKERS or any(row["Our I3D"] for row in sheet.rows.values()):
            sheet.plot(folder / f"table_{name}.png")
            parts.append(f"![{sheet.title}](table_{name}.png)\n")
    (folder / "report.md").write_text("\n".join(parts), encoding="utf-8")
