"""Runs a plan's jobs in one folder. A job that has its result is not run again."""

import dataclasses
import json
import sys
from typing import Any, NamedTuple

import jax

from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check_same
from dmp_jax.common.store import Store
from dmp_jax.training import hosts
from pathtracker_jax.experiments import results, scoring, training
from pathtracker_jax.experiments.config import Run
from pathtracker_jax.experiments.plan import Job
from pathtracker_jax.experiments.results import FORMAT_VERSION, Result
from pathtracker_jax.models import network

_SETTINGS = "sweep.json"


class Sizes(NamedTuple):
    """How many videos are scored: to select, to report, and to report the slow DMP baseline."""

    validation: int
    test: int
    dmp: int


def _claim(folder: Store, settings: dict[str, Any]) -> None:
    if folder.exists(_SETTINGS):
        stored = json.loads(folder.read(_SETTINGS))
        if stored["version"] > FORMAT_VERSION:
            raise InputError(f"{folder.url} is from a later release: upgrade")
        check_same(stored["settings"], settings, folder.url)
    else:
        text = json.dumps({"version": FORMAT_VERSION, "settings": settings}, indent=2)
        folder.write(_SETTINGS, text.encode())


def _score_i3d(run: Run, workdir: str, sizes: Sizes) -> list[Result]:
    """Its test results, with and without the shortcuts that it may have learned."""
    trained, seed = network.load(workdir), run.loop.seed
    observer = scoring.observer_of(trained)
    chosen_by = scoring.on_split(observer, run.condition, seed, "validation", sizes.validation)
    conditions = run.condition, dataclasses.replace(run.condition, variant="shortcut_free")
    found = (scoring.measure(trained, condition, seed, sizes.test) for condition in conditions)
    return [dataclasses.replace(result, validation=chosen_by.percent) for result in found]


def sweep(url: str, jobs: list[Job], base: Run, sizes: Sizes, data_dir: str | None = None) -> int:
    """Does the jobs in order, and returns how many are left because a signal stopped it."""
    folder, seed = Store(url), base.loop.seed
    shared = ("steps", "batch", "optimiser", "warmup", "weight_decay", "seed", "train_size")
    settings = {name: base.settings()[name] for name in shared} | sizes._asdict()
    hosts.on_leader(lambda: _claim(folder, settings))
    for number, job in enumerate(jobs):
        done = f"done/{job.name}"
        if hosts.all_agree(folder.exists(done)):
            continue
        print(f"Job {number + 1} of {len(jobs)}: {job.name}", file=sys.stderr)
        if job.run:
            workdir = folder.join(f"runs/{job.name}")
            if training.train(job.run, workdir, data_dir=data_dir) < job.run.loop.steps:
                return len(jobs) - number
            hosts.all_agree(True)  # Process 0 has saved the weights.
            found = _score_i3d(job.run, workdir, sizes)
        else:
            who = network.load() if job.observer == "motion" else job.observer
            count = sizes.dmp if job.observer == "dmp" else sizes.test
            found = [scoring.measure(who, job.condition, seed, count)]
        if jax.process_index() == 0:
            for result in found:
                results.write(folder, result)
                print(f"{result.observer} on {result.condition.name}: {result.score}", flush=True)
            folder.write(done, b"")
    return 0
