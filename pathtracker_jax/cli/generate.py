"""`pathtracker generate`."""

import tempfile
from pathlib import Path

from absl import flags

from dmp_jax.cli import options
from dmp_jax.cli.dispatch import Command, require
from dmp_jax.errors import InputError
from pathtracker_jax.condition import SPLITS, Condition


def _define(values: flags.FlagValues) -> None:
    options.define_settings(values, Condition())
    flags.DEFINE_integer("count", 100, "How many videos.", 1, 10**7, flag_values=values)
    flags.DEFINE_integer("seed", 0, "Fixes the videos.", 0, 2**31 - 1, flag_values=values)
    flags.DEFINE_enum("split", "train", SPLITS, "Each has its own videos.", flag_values=values)
    flags.DEFINE_string("out", None, "The .npz file to write.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace that file if it exists.", flag_values=values)


def _run(values: flags.FlagValues) -> None:
    require(values, "out")
    condition, out = Condition(**options.read_settings(values, Condition)), Path(values.out)
    if out.suffix != ".npz":
        raise InputError(f"--out must name an .npz file, not {out}")
    if out.exists() and not values.overwrite:
        raise InputError(f"{out} exists: pass --overwrite, or choose another --out")

    from pathtracker_jax.archive import write_videos

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        write_videos(Path(scratch, out.name), condition, values.seed, values.split, values.count)
        Path(scratch, out.name).replace(out)
    print(f"Wrote {values.count} videos to {out}")


COMMAND = Command(
    "Write videos, their labels and their true trajectories to an .npz file.",
    "generate --frames N --distractors N --count N --seed N --out FILE.npz",
    _define,
    _run,
)
