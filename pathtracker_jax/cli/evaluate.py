"""`pathtracker evaluate`."""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

from dmp_jax.common.commands.dispatch import Command
from dmp_jax.common.errors import InputError
from pathtracker_jax.cli import options
from pathtracker_jax.condition import SIZES, Condition

_BASELINES = ("markers", "ends", "dmp")


def _define(values: flags.FlagValues) -> None:
    options.define_weights(values)
    meaning = "Score a baseline: a guess from the markers or from the end frames alone, or DMP."
    flags.DEFINE_enum("baseline", None, _BASELINES, meaning, flag_values=values)
    options.define_videos(values)
    flags.DEFINE_integer("count", SIZES["test"], "How many videos.", 1, 10**8, flag_values=values)
    flags.DEFINE_string("videos", None, "Score on these labelled files.", flag_values=values)
    flags.DEFINE_string("out", None, "Add the result to this folder.", flag_values=values)


def _run(values: flags.FlagValues) -> None:
    fields = (field.name for field in dataclasses.fields(Condition))
    given: dict[str, Any] = {name: values[name].value for name in fields if values[name].present}
    if values.baseline and values["weights"].present:
        raise InputError("give --weights or --baseline, not both")
    if values.videos and (given or values.baseline or values.out or values["count"].present):
        raise InputError("--videos scores a network on all of those files: it takes only --weights")

    from dmp_jax.common.store import Store
    from pathtracker_jax.experiments import results, scoring
    from pathtracker_jax.models import network

    who = values.baseline or network.load(values.weights)
    usual = Condition() if values.baseline else scoring.trained_on(who.run)
    condition = dataclasses.replace(usual, **given)
    options.announce()
    if values.videos:
        score = scoring.score(scoring.observer_of(who), scoring.from_files(Path(values.videos)))
        print(f"{who.kind} on {score.total} videos of {values.videos}: {score}")
        return
    result = scoring.measure(who, condition, values.seed, values.count)
    print(f"{result.observer} on {values.count} videos of {condition.name}: {result.score}")
    if values.out:
        results.write(Store(values.out), result)


COMMAND = Command(
    "Score a network, by default on videos like those that it learned, or a baseline.",
    "evaluate [--weights PATH | --baseline NAME] [--frames N --distractors N | --videos FILE]",
    _define,
    _run,
)
