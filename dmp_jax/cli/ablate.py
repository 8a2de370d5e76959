"""`dmp ablate`."""

from functools import partial
from pathlib import Path

from absl import flags

from dmp_jax.cli import tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("root", None, "The unpacked DAVIS dataset.", flag_values=values)
    flags.DEFINE_string("split", "val", "The list of sequences to score.", flag_values=values)
    every = "3a,3b,3c,eviction,beta,gamma"
    meaning = (
        "The comparisons to run: parts a to c of the paper's Table 3, the rule by which memory "
        "drops frames, and sweeps of its two thresholds."
    )
    flags.DEFINE_list("studies", every, meaning, flag_values=values)
    options.define_output(values)
    tracker_flags.define(values, "paper")


def _run(values: flags.FlagValues) -> None:
    require(values, "root", "out", "studies")
    if values.decoder not in (None, "none"):
        raise InputError("the paper's modules are measured without a decoder: drop --decoder")
    values["decoder"].value = "none"

    from dmp_jax.common.staging import Destination
    from dmp_jax.evaluation import ablation, davis
    from dmp_jax.evaluation.folder import CONFIG, unlisted, write_config

    studies = list(dict.fromkeys(values.studies))
    if not studies or not set(studies) <= set(ablation.STUDIES):
        raise InputError(f"--studies takes some of {', '.join(ablation.STUDIES)}")
    root, out, names = Path(values.root), Path(values.out), [*ablation.NAMES, CONFIG]
    sequences = davis.open_split(root, values.split)
    earlier = partial(unlisted, ablation.NAMES)
    destination = Destination(out, names, values.overwrite, earlier, [root], resumes=True)
    destination.check()
    tracker = tracker_flags.make_tracker(values)
    config = {"root": str(root.resolve()), "split": values.split, "studies": studies}
    config |= tracker_flags.record(values, tracker)
    with destination.staged(config) as folder:
        tracker_flags.announce(values)
        table = ablation.ablate(tracker, sequences, studies, folder)
        write_config(folder, config)
    print(table, end="")


COMMAND = Command(
    "Measure on DAVIS what each module of the paper adds.",
    "ablate --root DIR [--split val] [--preset paper] [--studies 3a,beta] --out DIR",
    _define,
    _run,
)
