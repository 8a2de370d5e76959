"""Scores any observer on generated videos or on files."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tqdm

from dmp_jax.common import weightfile
from pathtracker_jax.condition import Condition
from pathtracker_jax.data import files
from pathtracker_jax.experiments import baselines
from pathtracker_jax.experiments.baselines import Observer
from pathtracker_jax.experiments.results import Result, Score
from pathtracker_jax.models.network import Network
from pathtracker_jax.stimuli import stream

Labelled = Iterable[tuple[Any, Any]]  # Batches of videos, each with its labels.


def score(observer: Observer, batches: Labelled, total: int | None = None) -> Score:
    """Counts the right answers."""
    correct = count = 0
    with tqdm.tqdm(total=total, unit="video", leave=False, disable=None) as bar:
        for videos, labels in batches:
            correct += int((observer(videos) == np.asarray(labels)).sum())
            count += len(labels)
            bar.update(len(labels))
    return Score(correct, count)


def on_split(observer: Observer, condition: Condition, seed: int, split: str, count: int) -> Score:
    """The score on the first `count` videos of a split."""
    return score(observer, (x[:2] for x in stream(condition, seed, split, count)), count)


def from_files(path: Path) -> Iterator[tuple[np.ndarray, list[int]]]:
    """The batches of a labelled file or folder."""
    for batch in files.in_batches(files.read_videos(path)):
        yield np.stack([x.video for x in batch]), [files.label_of(x, path) for x in batch]


def observer_of(network: Network) -> Observer:
    """A network's yes or no."""
    return lambda videos: np.asarray(network(videos).logit > 0)


def identity(network: Network) -> dict[str, Any]:
    """What a result records of a network."""
    return network.run | {"weights_sha256": weightfile.digest(network.variables)}


def measure(who: str | Network, condition: Condition, seed: int, count: int) -> Result:
    """The test result of a network, or of the baseline "markers", "ends" or "dmp"."""
    if isinstance(who, Network):
        found = on_split(observer_of(who), condition, seed, "test", count)
        return Result(who.kind, condition, seed, found, identity(who))
    observer = baselines.appearance() if who == "dmp" else baselines.trees(who, condition, seed)
    return Result(who, condition, seed, on_split(observer, condition, seed, "test", count))


def trained_on(run: dict[str, Any]) -> Condition:
    """The condition among a run's settings."""
    return Condition(**{field.name: run[field.name] for field in dataclasses.fields(Condition)})
