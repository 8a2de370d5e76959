"""`pathtracker report`."""

from pathlib import Path

from absl import flags

from dmp_jax.common.commands.dispatch import Command
from dmp_jax.common.commands.options import define_output
from dmp_jax.common.errors import InputError


def _define(values: flags.FlagValues) -> None:
    define_output(values, "report")
    flags.DEFINE_multi_string("also", [], "Another folder of results.", flag_values=values)


def _run(values: flags.FlagValues, workdir: str) -> None:
    from dmp_jax.common.staging import Destination
    from dmp_jax.common.store import Store
    from pathtracker_jax.experiments import report, results

    found = []
    for folder in (workdir, *values.also):
        if not (some := results.read_all(Store(folder))):
            raise InputError(f"{folder} holds no results: run `pathtracker sweep` there first")
        found += some
    destination = Destination(Path(values.out), report.NAMES, values.overwrite, report.unlisted)
    with destination.staged({"sweeps": [workdir, *values.also]}) as stage:
        report.write_report(stage, found)
    print(f"Wrote {len(found)} results to {Path(values.out, report.NAMES[0])}")


COMMAND = Command(
    "Set a sweep's results beside the published ones, as tables and plots.",
    "report WORKDIR [--also WORKDIR] [--out DIR]",
    _define,
    _run,
    ("WORKDIR",),
)
