"""`pathtracker trials`."""

import dataclasses
from fractions import Fraction
from pathlib import Path

from absl import flags

from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.commands.options import define_output
from pathtracker_jax.cli import options


def _define(values: flags.FlagValues) -> None:
    options.define_videos(values)
    flags.DEFINE_integer("count", 100, "How many trials.", 1, 10**6, flag_values=values)
    meaning = "The side of a dot, in pixels of the video. An even one keeps colours exact."
    flags.DEFINE_integer("zoom", 8, meaning, 1, 64, flag_values=values)
    flags.DEFINE_float("fps", 24, "Frames per second.", 0.1, 240, flag_values=values)
    define_output(values)


def _run(values: flags.FlagValues) -> None:
    from dmp_jax.common.staging import Destination
    from pathtracker_jax.data import trials

    require(values, "out")
    condition, out = options.condition(values), Path(values.out)
    names, rate = (trials.VIDEOS, trials.KEY), Fraction(values.fps).limit_denominator(1001)
    destination = Destination(out, names, values.overwrite, writes=lambda name: True)
    run = {"condition": dataclasses.asdict(condition), "seed": values.seed}
    with destination.staged(run) as folder:
        options.announce()
        trials.write(folder, condition, values.seed, values.count, values.zoom, rate)
    print(f"Wrote {values.count} trials to {out / trials.VIDEOS}. Keep {out / trials.KEY} private.")


COMMAND = Command(
    "Write one video for each trial of an experiment, in random order, and their key.",
    "trials --frames N --distractors N --count N --out DIR",
    _define,
    _run,
)
