"""`pathtracker build`."""

from absl import flags

from dmp_jax.common.commands.dispatch import Command
from dmp_jax.common.commands.options import define_data_dir, define_settings
from pathtracker_jax.cli import options
from pathtracker_jax.condition import Condition


def _define(values: flags.FlagValues) -> None:
    define_settings(values, Condition())
    flags.DEFINE_enum("inputs", "rgb", ["rgb", "flow"], "Store optic flow too.", flag_values=values)
    define_data_dir(values)


def _run(values: flags.FlagValues) -> None:
    condition = options.condition(values)

    from dmp_jax.common.store import Store
    from pathtracker_jax.data import builder

    options.announce()
    built = builder.build(builder.config(condition, values.inputs), Store(values.data_dir))
    splits = ", ".join(f"{s.num_examples} in {name}" for name, s in built.info.splits.items())
    print(f"{built.name}/{built.builder_config.name}: {splits}")


COMMAND = Command(
    "Build the TFDS dataset of one condition.",
    "build --frames N --distractors N [--inputs flow] [--data_dir DIR]",
    _define,
    _run,
)
