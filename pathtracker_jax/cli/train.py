"""`pathtracker train`."""

from absl import flags

from dmp_jax.common.commands import cluster, options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError
from pathtracker_jax.experiments.config import RECIPES, TaskConfig


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The run's folder; a rerun resumes.", flag_values=values)
    flags.DEFINE_string("videos", None, "Train on these labelled files.", flag_values=values)
    flags.DEFINE_string("data_dir", None, "Or on a dataset built here.", flag_values=values)
    for part in RECIPES["i3d"]:
        options.define_settings(values, part)
    cluster.define(values)


def _run(values: flags.FlagValues) -> int:
    require(values, "workdir")
    if values.videos and values.data_dir:
        raise InputError("give --videos or --data_dir, not both")
    given = {name: values[name].value for name in values if values[name].present}
    run = RECIPES[TaskConfig(values.model).model].changed(**given)
    cluster.join(values)

    from pathtracker_jax.experiments.training import train

    step = train(run, values.workdir, values.videos, values.data_dir)
    if step < run.loop.steps:
        return cluster.stopped(step, run.loop.steps)
    print(f"Trained for {step} steps. Score it: pathtracker evaluate --weights {values.workdir}")
    return 0


COMMAND = Command(
    "Train I3D or the motion tracker from yes/no labels.",
    "train --model i3d|motion --workdir DIR [--frames N --distractors N] [--steps N]",
    _define,
    _run,
)
