"""`pathtracker evaluate`."""

import dataclasses
import re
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
    meaning = (
        "Score this CSV file of answers, with the columns video, prediction and maybe subject, "
        "beside the baselines. They are for --videos, which may be a folder of trials; or else "
        "for the test split, by number."
    )
    flags.DEFINE_string("predictions", None, meaning, flag_values=values)
    flags.DEFINE_string("out", None, "Add the result to this folder.", flag_values=values)


def _compare(values: flags.FlagValues, given: dict[str, Any]) -> None:
    """`--predictions`. `given` is what the flags say of the condition."""
    from pathtracker_jax.data import archive, files, trials
    from pathtracker_jax.experiments import baselines, predictions, scoring
    from pathtracker_jax.models import network

    answers, source = predictions.read(Path(values.predictions)), values.videos
    origin: tuple[Condition, int] | None
    if study := source and trials.find(Path(source)):
        condition, seed, numbers = trials.read(study)
        origin, examples = (condition, seed), trials.examples(condition, seed, numbers)
    elif source:
        origin, examples = archive.read_origin(Path(source)), files.read_videos(source)
    elif given:
        numbers = {x.video: int(x.video) for x in answers if re.fullmatch("[0-9]{1,9}", x.video)}
        origin, examples = None, trials.examples(Condition(**given), values.seed, numbers)
    else:
        raise InputError("say what the answers are for: --videos, or --frames and --distractors")
    if origin and (given or values["seed"].present):
        raise InputError(f"{source} says its own condition and seed, so it takes no flags for them")
    origin = origin or ((Condition(**given), values.seed) if given else None)

    def observers() -> dict[str, baselines.Observer]:
        options.announce()
        model = network.load(values.weights)
        found = {f"{model.kind} network": scoring.observer_of(model)}
        for kind in ("markers", "ends"):
            found |= {f"{kind} baseline": baselines.trees(kind, *origin)} if origin else {}
        return found | (
            {"dmp baseline": baselines.appearance()} if values.baseline == "dmp" else {}
        )

    scores = predictions.compare(answers, examples, observers, source or "the test split")
    print(predictions.table(scores, origin[0] if origin else None))
    if not origin:
        print("To fit the other baselines, name the condition: --frames, --distractors and so on.")


def _run(values: flags.FlagValues) -> None:
    fields = (field.name for field in dataclasses.fields(Condition))
    given: dict[str, Any] = {name: values[name].value for name in fields if values[name].present}
    if values.predictions:
        if values.out or values["count"].present:
            raise InputError("--predictions takes neither --out nor --count")
        return _compare(values, given)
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
    "Score a network, by default on videos like those that it learned, a baseline or answers.",
    "evaluate [--weights PATH | --baseline NAME | --predictions FILE] [--videos FILE]",
    _define,
    _run,
)
