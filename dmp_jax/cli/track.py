"""`dmp track`."""

import sys
from pathlib import Path

from absl import flags

from dmp_jax.cli import options
from dmp_jax.cli.dispatch import Command, require
from dmp_jax.errors import InputError


def _define(values: flags.FlagValues) -> None:
    meaning = "An image of the objects, or a folder of them named by frame."
    flags.DEFINE_string("mask", None, meaning, flag_values=values)
    flags.DEFINE_string("points", None, "A CSV file: [frame,][id,]x,y.", flag_values=values)
    meaning = "The frame of the mask or points, if not the first. Tracking goes both ways."
    flags.DEFINE_integer("frame", None, meaning, 0, flag_values=values)
    flags.DEFINE_bool("cutouts", False, "Also write the objects as RGBA.", flag_values=values)
    options.define_output(values)
    flags.DEFINE_integer("start", 0, "The first frame to track, from 0.", 0, flag_values=values)
    flags.DEFINE_integer("end", None, "Stop before this frame.", 1, flag_values=values)
    flags.DEFINE_float("fps", 24, "The rate of a folder of frames.", 0.01, 1000, flag_values=values)
    options.define_tracker(values)


def _run(values: flags.FlagValues, source: str) -> None:
    from fractions import Fraction

    from dmp_jax.io import outputs, results
    from dmp_jax.io.prompts import read_prompts
    from dmp_jax.io.video import open_video

    require(values, "out")
    if not values.mask and (values.cutouts or not values.points):
        raise InputError(
            "--mask is required" + (" for --cutouts" if values.points else ", or --points")
        )
    if values.end is not None and values.end <= values.start:
        raise InputError(f"--end ({values.end}) must be greater than --start ({values.start})")
    out = Path(values.out)
    inputs = [Path(path) for path in (source, values.mask, values.points) if path]
    outputs.check_free(out, results.NAMES, values.overwrite, inputs)
    video = open_video(source, Fraction(values.fps).limit_denominator(1001))
    span = range(values.start, values.end or sys.maxsize)
    frame = values.start if values.frame is None else values.frame
    prompts = read_prompts(video, span, frame, values.mask, values.points)

    from dmp_jax.pipeline import track_video

    tracker = options.make_tracker(values)
    with outputs.staged(out, results.NAMES, values.overwrite) as folder:
        options.announce(values)
        count = track_video(
            tracker, video, prompts, folder, values.start, values.end, values.cutouts
        )
    print(f"Tracked {count} frames into {out}")


COMMAND = Command(
    "Follow objects or points through a video file or a folder of frames.",
    "track VIDEO (--mask FILE | --points FILE.csv) --out DIR [--preset NAME]",
    _define,
    _run,
    ("VIDEO",),
)
