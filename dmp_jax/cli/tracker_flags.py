"""The flags that choose and change the tracker."""

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

from absl import flags

from dmp_jax.common.commands.options import define_settings, read_settings
from dmp_jax.common.config import PRESETS, Config

if TYPE_CHECKING:
    from dmp_jax.tracking.tracker import Tracker


def define(values: flags.FlagValues, preset: str = "accurate", encoder: bool = True) -> None:
    """`--preset`, a flag to change each of its settings, and maybe `--encoder`."""
    meaning = "Which tracker to use. `fast` needs no download, and `paper` is the published method."
    flags.DEFINE_enum("preset", preset, list(PRESETS), meaning, flag_values=values)
    meaning = (
        "Your own backbone in place of ours, as FILE.py:FUNCTION or MODULE:FUNCTION. The function "
        "takes an RGB picture (H, W, 3) and returns features (h, w, C)."
    )
    if encoder:
        flags.DEFINE_string("encoder", None, meaning, flag_values=values)
    heading = "Settings that change the preset. Most videos need none:"
    define_settings(values, Config, defaults=False, heading=heading)


def make_tracker(values: flags.FlagValues) -> "Tracker":
    """The tracker that the flags describe."""
    from dmp_jax.encoders.backbone import find_function
    from dmp_jax.tracking.tracker import Tracker

    encoder = find_function(values.encoder) if values.encoder else None
    return Tracker(values.preset, encoder, **read_settings(values, Config))


def announce(values: flags.FlagValues) -> None:
    """Says which device does the work, since a GPU install may have fallen back to the CPU."""
    from dmp_jax.common.devices import device_name

    print(f"Tracking with preset {values.preset} on {device_name()}.", file=sys.stderr)


def record(values: flags.FlagValues, tracker: "Tracker") -> dict[str, Any]:
    """All that lies behind a result, for its `config.json`."""
    from dmp_jax.common.devices import device_name

    return {
        "preset": values.preset,
        "encoder": values.encoder,
        "settings": dataclasses.asdict(tracker.config),
        "weights_sha256": tracker.model.digest(),
        "device": device_name(),
    }
