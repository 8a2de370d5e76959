"""The paper's tables, and the figures of its follow-up. `published.csv` has one row per cell."""

import csv
import functools
from importlib import resources
from typing import NamedTuple

from pathtracker_jax.condition import Condition

LEARNING_RATES = (3e-4, 1e-4, 1e-5, 1e-6)
WEIGHT_DECAYS = (4e-5, 1e-6)
EPOCHS = 1000


class Table(NamedTuple):
    """What a table shows, and the I3D behind it."""

    title: str
    width: float = 1.0
    inputs: str = "rgb"


TABLES = {
    "1": Table("I3D by length"),
    "2": Table("I3D by speed"),
    "3": Table("Quarter-width I3D by length", 0.25),
    "4": Table("Quarter-width I3D by speed", 0.25),
    "5": Table("Fourfold I3D by length", 4.0),
    "6": Table("Fourfold I3D by speed", 4.0),
    **{f"S{i}": Table(f"Hyperparameters at {16 << i} frames") for i in (1, 2, 3)},
    "S4": Table("I3D on optic flow by length", inputs="flow"),
    **{f"S{i}": Table(f"Flow hyperparameters at {1 << i} frames", 1.0, "flow") for i in (5, 6, 7)},
}

# Linsley et al. 2021, "Tracking Without Re-recognition in Humans and Machines": their InT circuit
# and people, by (frames, distractors). Read from a chart, to about one point.
INT = {(32, 1): 93, (32, 15): 92, (32, 26): 90, (64, 1): 94, (64, 15): 92, (64, 26): 90}
PEOPLE = {(32, 1): 91, (32, 15): 90, (32, 26): 89, (64, 1): 96, (64, 15): 87, (64, 26): 86}


class Cell(NamedTuple):
    """One published accuracy. A grid's cell fixes `hyperparameters`; any other takes the best."""

    condition: Condition
    hyperparameters: dict[str, float]
    accuracy: float


@functools.cache
def cells(table: str) -> list[Cell]:
    """A table's cells, in reading order."""
    encoding = "engineered" if TABLES[table].inputs == "flow" else "mixed"
    text = (resources.files(__package__) / "published.csv").read_text()
    return [
        Cell(
            Condition(int(row["frames"]), int(row["distractors"]), row["speed"], encoding),
            {name: float(row[name]) for name in ("learning_rate", "l2") if row[name]},
            float(row["accuracy"]),
        )
        for row in csv.DictReader(text.splitlines())
        if row["table"] == table
    ]
