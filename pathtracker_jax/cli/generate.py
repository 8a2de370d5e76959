"""`pathtracker generate`."""

from pathlib import Path

from absl import flags

from dmp_jax.common.commands.dispatch import Command, require
from pathtracker_jax.cli import options
from pathtracker_jax.condition import SPLITS


def _define(values: flags.FlagValues) -> None:
    options.define_videos(values)
    flags.DEFINE_integer("count", 100, "How many videos.", 1, 10**7, flag_values=values)
    flags.DEFINE_enum("split", "train", SPLITS, "No two splits share a video.", flag_values=values)
    options.define_file(values, ".npz")


def _run(values: flags.FlagValues) -> None:
    from dmp_jax.common.staging import staged_file

    require(values, "out")
    condition = options.condition(values)
    with staged_file(Path(values.out), ".npz", values.overwrite) as path:
        from pathtracker_jax.data.archive import write_videos

        options.announce()
        write_videos(path, condition, values.seed, values.split, values.count)
    print(f"Wrote {values.count} videos to {values.out}")


COMMAND = Command(
    "Write videos, their labels and their true trajectories to an .npz file.",
    "generate --frames N --distractors N --count N --seed N --out FILE.npz",
    _define,
    _run,
)
