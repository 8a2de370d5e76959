"""Flags that several commands share, made from the fields of the settings' dataclasses."""

import dataclasses
import os
import sys
from typing import TYPE_CHECKING, Any

from absl import flags

from dmp_jax.common.config import PRESETS, Config

if TYPE_CHECKING:
    from dmp_jax.tracking.tracker import Tracker

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define_settings(values: flags.FlagValues, config: Any, defaults: bool = True) -> None:
    """One flag for each field of a dataclass; with `defaults`, set to `config`'s values."""
    for field in dataclasses.fields(config):
        choices = field.metadata["choices"]
        meaning = field.metadata["help"] + f" One of {', '.join(map(str, choices))}." * bool(
            choices
        )
        default = getattr(config, field.name) if defaults else None
        _DEFINERS[type(field.default)](field.name, default, meaning, flag_values=values)


def read_settings(values: flags.FlagValues, config: Any) -> dict[str, Any]:
    """The fields of a dataclass that have a value among the flags."""
    found = {field.name: values[field.name].value for field in dataclasses.fields(config)}
    return {name: value for name, value in found.items() if value is not None}


def define_output(values: flags.FlagValues, default: str | None = None) -> None:
    """`--out` and `--overwrite`."""
    flags.DEFINE_string("out", default, "The folder for the results.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace earlier results in --out.", flag_values=values)


def define_data_dir(values: flags.FlagValues) -> None:
    """`--data_dir`, with the default of TFDS."""
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    flags.DEFINE_string("data_dir", default, "Where built datasets are kept.", flag_values=values)


def define_tracker(values: flags.FlagValues, preset: str = "accurate") -> None:
    """`--preset`, and a flag to change each of its settings."""
    meaning = "The tracker. The flags below change single settings of it."
    flags.DEFINE_enum("preset", preset, list(PRESETS), meaning, flag_values=values)
    define_settings(values, Config, defaults=False)


def make_tracker(values: flags.FlagValues) -> "Tracker":
    """The tracker that the flags describe."""
    from dmp_jax.tracking.tracker import Tracker

    return Tracker(values.preset, **read_settings(values, Config))


def announce(values: flags.FlagValues) -> None:
    """Says which device does the work, since a GPU install may have fallen back to the CPU."""
    from dmp_jax.common.devices import device_name

    print(f"Tracking with preset {values.preset} on {device_name()}.", file=sys.stderr)


def record(values: flags.FlagValues, tracker: "Tracker") -> dict[str, Any]:
    """All that lies behind a result, for its `config.json`."""
    from dmp_jax.common.devices import device_name
    from dmp_jax.common.weightfile import digest

    return {
        "preset": values.preset,
        "settings": dataclasses.asdict(tracker.config),
        "weights_sha256": digest(tracker.model.encoder.resnet),
        "device": device_name(),
    }
