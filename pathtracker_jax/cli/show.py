"""`pathtracker show`."""

import itertools
from pathlib import Path
from typing import Any

from absl import flags

from dmp_jax.common.commands.dispatch import Command
from dmp_jax.common.commands.options import define_output
from dmp_jax.common.errors import InputError
from pathtracker_jax.cli import options

_NAMES = ("videos.gif", "paths.png")
_TRUTH = {0: ": negative", 1: ": positive"}


def _define(values: flags.FlagValues) -> None:
    options.define_videos(values)
    flags.DEFINE_string("videos", None, "Show from this file or folder.", flag_values=values)
    flags.DEFINE_integer("number", 0, "The first of the two videos.", 0, 10**9, flag_values=values)
    options.define_weights(values)
    flags.DEFINE_bool("guess", True, "Draw the network's answer.", flag_values=values)
    define_output(values, "shown")


def _videos(values: flags.FlagValues) -> list[Any]:
    """Two of (name, video, label, trajectories)."""
    import jax
    import numpy as np

    from pathtracker_jax.data import files
    from pathtracker_jax.stimuli import generate

    numbers = np.arange(2) + values.number
    if not values.videos:
        made = jax.device_get(generate(options.condition(values), values.seed, numbers))
        return list(zip(numbers, *made, strict=True))
    examples = list(itertools.islice(files.read_videos(values.videos), numbers[0], numbers[1] + 1))
    if not examples:
        raise InputError(f"{values.videos} has no video {values.number}")
    paths = files.read_trajectories(Path(values.videos))
    return [
        (*x, None if paths is None else paths[i]) for i, x in zip(numbers, examples, strict=False)
    ]


def _unlisted(out: Path) -> list[Path]:
    """In a folder without a manifest, the two files are ours if both are there."""
    paths = [out / name for name in _NAMES]
    return paths if all(map(Path.is_file, paths)) else []


def _run(values: flags.FlagValues) -> None:
    import numpy as np
    import scipy.special

    from dmp_jax.common.staging import Destination
    from pathtracker_jax import pictures
    from pathtracker_jax.models import network

    out = Path(values.out)
    destination = Destination(out, _NAMES, values.overwrite, _unlisted)
    destination.check()
    model = network.load(values.weights) if values.guess else None
    shown = []
    for name, video, label, trajectories in _videos(values):
        caption, guess = f"{name}{_TRUTH.get(label, '')}", None
        if model:
            answer = model(video[None])
            caption += f", judged {scipy.special.expit(answer.logit[0]):.0%} positive"
            guess = None if answer.path is None else np.asarray(answer.path[0])
        shown.append(pictures.Shown(caption, video, trajectories, guess))
    with destination.staged({"shown": [x.caption for x in shown]}) as folder:
        pictures.write_gif(folder / _NAMES[0], shown)
        pictures.write_plot(folder / _NAMES[1], shown)
    print(f"Wrote {out / _NAMES[0]} and {out / _NAMES[1]}")


COMMAND = Command(
    "Draw two videos as a GIF and as paths, with the motion tracker's guess.",
    "show [--frames N --distractors N | --videos FILE] [--number N] [--out DIR]",
    _define,
    _run,
)
