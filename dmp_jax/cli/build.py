"""`dmp build`."""

from absl import flags

from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("source", None, "The videos, or the unpacked dataset.", flag_values=values)
    options.define_data_dir(values)


def _run(values: flags.FlagValues, name: str) -> None:
    require(values, "source")

    from dmp_jax.common.store import Store
    from dmp_jax.data import catalogue

    print(catalogue.describe(catalogue.build(name, Store(values.source), Store(values.data_dir))))


COMMAND = Command(
    "Prepare a dataset for training: video_folder, youtube_vos, davis or jhmdb.",
    "build NAME --source DIR [--data_dir DIR]",
    _define,
    _run,
    ("NAME",),
    examples=("build video_folder --source my_videos/",),
)
