"""Which measurements fill which tables."""

import dataclasses
import itertools
from typing import Any, NamedTuple

from dmp_jax.common.errors import InputError
from pathtracker_jax.condition import PAPER, SHORTCUT_FREE, Condition
from pathtracker_jax.experiments import published
from pathtracker_jax.experiments.config import Run

TRACKERS = "trackers"  # Our own table, which sets every kind of observer side by side.


class Job(NamedTuple):
    """An observer to score on a condition. An I3D has a `run`, and is trained first."""

    observer: str
    condition: Condition
    run: Run | None = None

    @property
    def name(self) -> str:
        """Tells the job from any other of its sweep."""
        words = [self.observer, self.condition.name]
        if self.run:
            task, rate = self.run.task, self.run.loop.learning_rate
            words += [task.inputs, f"w{task.width:g}", f"lr{rate:g}", f"wd{task.l2:g}"]
            words += ["kinetics"] * bool(task.kinetics)
        return "_".join(words)


class Grid(NamedTuple):
    """The hyperparameters to search. `kinetics` names a checkpoint for each kind of input."""

    learning_rates: tuple[float, ...] = published.LEARNING_RATES
    weight_decays: tuple[float, ...] = published.WEIGHT_DECAYS
    kinetics: tuple[tuple[str, str], ...] = ()


def for_markers(condition: Condition) -> Condition:
    """The simplest condition with the same markers: colour and other dots do not move them."""
    return dataclasses.replace(condition, distractors=1, encoding="mixed")


def _tracker_jobs(condition: Condition) -> list[Job]:
    engineered = dataclasses.replace(condition, encoding="engineered")
    jobs = [Job(observer, condition) for observer in ("dmp", "motion")] + [
        Job("motion", engineered)
    ]
    return jobs + [Job("ends", condition)] * (condition in SHORTCUT_FREE)


def _i3d_jobs(table: published.Table, cell: published.Cell, base: Run, grid: Grid) -> list[Job]:
    starts = [
        "",
        *(path for inputs, path in grid.kinetics if (inputs, 1) == (table.inputs, table.width)),
    ]
    fixed = dataclasses.asdict(cell.condition) | {"width": table.width, "inputs": table.inputs}
    jobs = []
    for rate, decay, start in itertools.product(grid.learning_rates, grid.weight_decays, starts):
        point: dict[str, Any] = {"learning_rate": rate, "l2": decay, "kinetics": start}
        if cell.hyperparameters.items() <= point.items():
            jobs.append(Job("i3d", cell.condition, base.changed(**fixed | point)))
    return jobs


def jobs(tables: list[str], base: Run, grid: Grid, only: dict[str, list[str]]) -> list[Job]:
    """Each job that the tables need, once.

    Args:
        tables: Names from `published.TABLES`, or `TRACKERS`.
        base: The settings that all I3D runs share.
        grid: The settings in which they differ.
        only: For "observer" or a field of `Condition`, the values to keep.
    """
    found: list[Job] = []
    for name in tables:
        if name == TRACKERS:
            found += [
                job for condition in PAPER + SHORTCUT_FREE for job in _tracker_jobs(condition)
            ]
        elif name in published.TABLES:
            table = published.TABLES[name]
            found += [
                j for cell in published.cells(name) for j in _i3d_jobs(table, cell, base, grid)
            ]
        else:
            known = ", ".join([*published.TABLES, TRACKERS])
            raise InputError(f"unknown table {name!r}: choose from {known}")

    def keep(values: dict[str, object]) -> bool:
        return all(str(values[name]) in only[name] for name in values.keys() & only.keys())

    found = [job for job in found if keep(dataclasses.asdict(job.condition))]
    found = [Job("markers", for_markers(job.condition)) for job in found] + found
    found = [job for job in dict.fromkeys(found) if keep({"observer": job.observer})]
    if not found:
        raise InputError("no cell of those tables is left by those filters and that grid")
    return found
