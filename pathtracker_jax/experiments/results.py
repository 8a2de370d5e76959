"""A measured accuracy with all that lies behind it, kept as `results/<name>.json` in a folder."""

import dataclasses
import hashlib
import json
import math
from typing import Any

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.store import Store
from pathtracker_jax.condition import Condition

FORMAT_VERSION = 1
_Z = 1.96


@dataclasses.dataclass(frozen=True)
class Score:
    """How many videos were answered right."""

    correct: int
    total: int

    @property
    def percent(self) -> float:
        """The accuracy."""
        return 100 * self.correct / self.total

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, in percent."""
        spread = _Z * math.sqrt(self.correct * (1 - self.correct / self.total) + _Z**2 / 4)
        low, high = (self.correct + _Z**2 / 2 + x for x in (-spread, spread))
        return 100 * low / (self.total + _Z**2), 100 * high / (self.total + _Z**2)

    def __str__(self) -> str:
        """For example "91.2 (90.8-91.6)"."""
        return "{:.1f} ({:.1f}-{:.1f})".format(self.percent, *self.interval)


@dataclasses.dataclass(frozen=True)
class Result:
    """One observer on the test split of one condition.

    Attributes:
        observer: "i3d", "motion", "markers", "ends" or "dmp".
        condition: What it was tested on.
        seed: The seed of those videos.
        score: How it did.
        run: How a network was trained.
        validation: An I3D's accuracy on the validation split of the condition that it learned.
    """

    observer: str
    condition: Condition
    seed: int
    score: Score
    run: dict[str, Any] = dataclasses.field(default_factory=dict)
    validation: float | None = None


def file_name(observer: str, condition: Condition, seed: int, run: dict[str, Any]) -> str:
    """Where a result is kept. No two different measurements share a name."""
    digest = hashlib.sha256(json.dumps([seed, run], sort_keys=True).encode()).hexdigest()[:8]
    return f"results/{observer}_{condition.name}_{digest}.json"


def write(folder: Store, result: Result) -> None:
    """Adds a result to a folder."""
    text = json.dumps({"version": FORMAT_VERSION, **dataclasses.asdict(result)}, indent=2)
    name = file_name(result.observer, result.condition, result.seed, result.run)
    folder.write(name, f"{text}\n".encode())


def read_all(folder: Store) -> list[Result]:
    """Every result in a folder."""
    found = []
    for name in folder.children("results"):
        if name.endswith(".json") and name[0] != ".":
            try:
                fields = json.loads(folder.read(f"results/{name}"))
                if fields.pop("version") > FORMAT_VERSION:
                    raise ValueError("it is from a later release: upgrade")
                parts = {"condition": Condition(**fields["condition"])}
                found.append(Result(**fields | parts | {"score": Score(**fields["score"])}))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                place = folder.join(f"results/{name}")
                raise InputError(f"cannot read {place}: {first_line(error)}") from error
    return found
