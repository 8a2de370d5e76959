"""Flags that several commands share, made from the fields of the settings' dataclasses."""

import dataclasses
import os
import re
from fractions import Fraction
from typing import Any

from absl import flags

from dmp_jax.common.errors import InputError

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


def define_settings(
    values: flags.FlagValues, config: Any, defaults: bool = True, heading: str | None = None
) -> None:
    """One flag for each field of a dataclass; with `defaults`, set to `config`'s values.

    The help lists them under `heading`, which ends in a colon.
    """
    for field in dataclasses.fields(config):
        meaning = field.metadata["help"]
        if choices := field.metadata["choices"]:
            meaning += f" One of {', '.join(map(str, choices))}."
        default = getattr(config, field.name) if defaults else None
        define = _DEFINERS[type(field.default)]
        define(field.name, default, meaning, flag_values=values, module_name=heading)


def read_settings(values: flags.FlagValues, config: Any) -> dict[str, Any]:
    """The fields of a dataclass that have a value among the flags."""
    found = {field.name: values[field.name].value for field in dataclasses.fields(config)}
    return {name: value for name, value in found.items() if value is not None}


def define_output(values: flags.FlagValues, default: str | None = None) -> None:
    """`--out` and `--overwrite`."""
    flags.DEFINE_string("out", default, "The folder for the results.", flag_values=values)
    meaning = "Replace earlier results in --out. Your own files there are never touched."
    flags.DEFINE_bool("overwrite", False, meaning, flag_values=values)


def define_rate(values: flags.FlagValues, default: float | None, meaning: str) -> None:
    """`--fps`."""
    flags.DEFINE_float("fps", default, meaning, 0.01, 1000, flag_values=values)


def read_rate(values: flags.FlagValues) -> Fraction:
    """`--fps` as a fraction that a video file can hold."""
    return Fraction(values.fps).limit_denominator(1001)


def define_data_dir(values: flags.FlagValues) -> None:
    """`--data_dir`, with the default of TFDS."""
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    flags.DEFINE_string("data_dir", default, "Where built datasets are kept.", flag_values=values)


def define_shard(values: flags.FlagValues) -> None:
    """`--shard`."""
    meaning = "I/N does the Ith of every N jobs, with I from 1 to N."
    flags.DEFINE_string("shard", "1/1", meaning, flag_values=values)


def read_shard(values: flags.FlagValues) -> slice:
    """The part of a list of jobs that `--shard` asks for."""
    shard = re.fullmatch(r"(\d+)/(\d+)", values.shard)
    if not shard or not 1 <= int(shard[1]) <= int(shard[2]):
        raise InputError(f"--shard must be I/N with I from 1 to N, not {values.shard}")
    return slice(int(shard[1]) - 1, None, int(shard[2]))
