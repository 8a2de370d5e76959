"""`dmp track`."""

from pathlib import Path

from absl import flags

from dmp_jax.cli import options
from dmp_jax.cli.dispatch import Command, require
from dmp_jax.errors import InputError


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("mask", None, "The objects in the first tracked frame.", flag_values=values)
    options.define_output(values)
    flags.DEFINE_integer("start", 0, "The first frame to track, from 0.", 0, flag_values=values)
    flags.DEFINE_integer("end", None, "Stop before this frame.", 1, flag_values=values)
    flags.DEFINE_float("fps", 24, "The rate of a folder of frames.", 0.01, 1000, flag_values=values)
    options.define_tracker(values)


def _run(values: flags.FlagValues, source: str) -> None:
    from fractions import Fraction

    from dmp_jax.io import outputs, results
    from dmp_jax.io.masks import checked_mask, read_mask
    from dmp_jax.io.video import open_video

    require(values, "mask", "out")
    if values.end is not None and values.end <= values.start:
        raise InputError(f"--end ({values.end}) must be greater than --start ({values.start})")
    out = Path(values.out)
    outputs.check_free(out, results.NAMES, values.overwrite, map(Path, (source, values.mask)))
    video = open_video(source, Fraction(values.fps).limit_denominator(1001))
    mask = read_mask(values.mask)
    checked_mask(mask, next(video.frames(values.start)).rgb.shape[:2])

    from dmp_jax.pipeline import track_video

    tracker = options.make_tracker(values)
    with outputs.staged(out, results.NAMES, values.overwrite) as folder:
        options.announce(values)
        count = track_video(tracker, video, mask, folder, values.start, values.end)
    print(f"Tracked {count} frames into {out}")


COMMAND = Command(
    "Follow the objects of a mask through a video file or a folder of frames.",
    "track VIDEO --mask FILE --out DIR [--preset NAME]",
    _define,
    _run,
    ("VIDEO",),
)
