"""`pathtracker sweep`."""

from absl import flags

from dmp_jax.common.commands import cluster
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.commands.options import define_shard, read_shard
from dmp_jax.common.errors import InputError
from pathtracker_jax.condition import SIZES
from pathtracker_jax.experiments import plan, published
from pathtracker_jax.experiments.config import RECIPES

_FILTERS = ("observer", "frames", "distractors", "speed", "encoding", "variant")
_COUNTS = {
    "epochs": (published.EPOCHS, "Passes of each I3D over its videos."),
    "batch": (RECIPES["i3d"].loop.batch, "Videos per step, over all devices."),
    "train_size": (SIZES["train"], "Videos to train on."),
    "validation_size": (SIZES["validation"], "Videos by which the best run is selected."),
    "test_size": (SIZES["test"], "Videos behind each reported figure."),
    "dmp_size": (200, "Test videos for the DMP baseline, which is slow."),
}


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The sweep's folder; a rerun resumes.", flag_values=values)
    flags.DEFINE_list("tables", None, "Any of 1 to 6, S1 to S7, and trackers.", flag_values=values)
    for name in _FILTERS:
        flags.DEFINE_list(name, None, f"Run only these values of {name}.", flag_values=values)
    for name in ("learning_rates", "weight_decays"):
        default = ",".join(f"{x:g}" for x in getattr(plan.Grid(), name))
        meaning = f"Each I3D is trained with each of these {name.replace('_', ' ')}."
        flags.DEFINE_list(name, default, meaning, flag_values=values)
    for name in ("rgb", "flow"):
        meaning = f"Also train I3D of width 1 from this Kinetics checkpoint for {name}."
        flags.DEFINE_string(f"kinetics_{name}", None, meaning, flag_values=values)
    for name, (count, meaning) in _COUNTS.items():
        flags.DEFINE_integer(name, count, meaning, 1, flag_values=values)
    flags.DEFINE_enum(
        "optimiser", "adam", ["adam", "muon"], "The optimiser of I3D.", flag_values=values
    )
    flags.DEFINE_bool("endless", False, "Never repeat a training video.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "Fixes videos and weights.", 0, 2**31 - 1, flag_values=values)
    flags.DEFINE_string("data_dir", None, "Train on datasets built here.", flag_values=values)
    define_shard(values)
    flags.DEFINE_bool("dry_run", False, "List the jobs, and run none.", flag_values=values)
    cluster.define(values)


def _grid(values: flags.FlagValues) -> plan.Grid:
    try:
        rates, decays = (
            tuple(map(float, x)) for x in (values.learning_rates, values.weight_decays)
        )
    except ValueError as error:
        raise InputError(f"the grid takes numbers: {error}") from None
    given = {"rgb": values.kinetics_rgb, "flow": values.kinetics_flow}
    return plan.Grid(rates, decays, tuple(item for item in given.items() if item[1]))


def _run(values: flags.FlagValues) -> int:
    require(values, "workdir", "tables")
    shard = read_shard(values)
    base = RECIPES["i3d"].changed(
        steps=-(-values.epochs * values.train_size // values.batch),
        train_size=0 if values.endless else values.train_size,
        **{name: values[name].value for name in ("batch", "optimiser", "seed")},
    )
    only = {name: kept for name in _FILTERS if (kept := values[name].value)}
    jobs = plan.jobs(values.tables, base, _grid(values), only)[shard]
    if values.dry_run:
        print(*(job.name for job in jobs), sep="\n")
        return 0
    cluster.join(values)

    from pathtracker_jax.experiments.sweep import Sizes, sweep

    sizes = Sizes(values.validation_size, values.test_size, values.dmp_size)
    if left := sweep(values.workdir, jobs, base, sizes, values.data_dir):
        print(f"Saved and stopped with {left} of {len(jobs)} jobs left. The same command resumes.")
        return cluster.STOPPED
    print(f"All {len(jobs)} jobs are done. See them: pathtracker report {values.workdir} --out DIR")
    return 0


COMMAND = Command(
    "Train and score everything that some tables need.",
    "sweep --tables 1,S1,trackers --workdir DIR [--shard I/N]",
    _define,
    _run,
)
