"""Flags that several commands share."""

import sys

from absl import flags

from dmp_jax.common.commands import options
from pathtracker_jax.condition import Condition


def define_videos(values: flags.FlagValues) -> None:
    """A condition, and `--seed`."""
    options.define_settings(values, Condition())
    meaning = "The same seed gives the same videos."
    flags.DEFINE_integer("seed", 0, meaning, 0, 2**31 - 1, flag_values=values)


def condition(values: flags.FlagValues) -> Condition:
    """The condition that the flags describe."""
    return Condition(**options.read_settings(values, Condition))


def define_file(values: flags.FlagValues, suffix: str) -> None:
    """`--out` and `--overwrite`, for one file."""
    flags.DEFINE_string("out", None, f"The {suffix} file to write.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace that file if it exists.", flag_values=values)


def define_weights(values: flags.FlagValues) -> None:
    """`--weights`."""
    meaning = "The network: `motion` for the shipped one, a training workdir or a safetensors file."
    flags.DEFINE_string("weights", "motion", meaning, flag_values=values)


def announce() -> None:
    """Names the device, since a GPU install may have fallen back to the CPU."""
    from dmp_jax.common import devices

    devices.use_compilation_cache()
    print(f"Running on {devices.device_name()}.", file=sys.stderr)
