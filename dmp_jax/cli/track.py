"""`dmp track`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from dmp_jax.cli import tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError

if TYPE_CHECKING:
    from dmp_jax.media.video import Video
    from dmp_jax.tracking.tracker import Tracker


def _define(values: flags.FlagValues) -> None:
    meaning = "An image of the objects, or a folder of them named by frame."
    flags.DEFINE_string("mask", None, meaning, flag_values=values)
    flags.DEFINE_string("points", None, "A CSV file: [frame,][id,]x,y.", flag_values=values)
    meaning = "x0,y0,x1,y1: the corners of a tight box around an object. Repeat it for more."
    flags.DEFINE_multi_string("box", [], meaning, flag_values=values)
    meaning = "The frame that the prompts belong to, if not the first. Tracking goes both ways."
    flags.DEFINE_integer("frame", None, meaning, 0, flag_values=values)
    flags.DEFINE_bool("cutouts", False, "Also write the objects as RGBA.", flag_values=values)
    meaning = "Also write state.safetensors, to resume from."
    flags.DEFINE_bool("save_state", False, meaning, flag_values=values)
    flags.DEFINE_string("resume", None, "Go on from this saved state.", flag_values=values)
    options.define_output(values)
    flags.DEFINE_integer("start", 0, "The first frame to track, from 0.", 0, flag_values=values)
    flags.DEFINE_integer("end", None, "Stop before this frame.", 1, flag_values=values)
    flags.DEFINE_float("fps", 24, "The rate of a folder of frames.", 0.01, 1000, flag_values=values)
    tracker_flags.define(values)


def _restored(values: flags.FlagValues, video: "Video") -> "Tracker":
    """The tracker of `--resume`, if it stopped in this video."""
    tracker = tracker_flags.make_tracker(values)
    tracker.restore(values.resume)
    last = tracker.frame - 1
    if not tracker.ended_on(next(video.frames(last)).rgb):
        raise InputError(f"{values.resume} is from another video: frame {last} differs")
    return tracker


def _run(values: flags.FlagValues, source: str) -> None:
    from fractions import Fraction

    from dmp_jax.common import staging
    from dmp_jax.export import writer
    from dmp_jax.media.video import open_video
    from dmp_jax.prompts.timeline import read_prompts

    require(values, "out")
    if not (values.mask or values.box or values.resume) and (values.cutouts or not values.points):
        other = " for --cutouts" if values.points else ", or --points"
        raise InputError(f"--mask or --box is required{other}")
    out = Path(values.out)
    inputs = [Path(path) for path in (source, values.mask, values.points, values.resume) if path]
    staging.check_free(out, writer.NAMES, values.overwrite, inputs)
    video = open_video(source, Fraction(values.fps).limit_denominator(1001))
    tracker = _restored(values, video) if values.resume else None
    start = tracker.frame if tracker else values.start
    if values.end is not None and values.end <= start:
        raise InputError(f"--end ({values.end}) must be greater than the first frame ({start})")
    if values.start > start:
        raise InputError(f"{values.resume} goes on at frame {start}, not at --start")
    span = range(start, values.end or sys.maxsize)
    frame = values.start if values.frame is None else values.frame
    known = tracker.ids if tracker else ()
    prompts = read_prompts(video, span, frame, values.mask, values.points, values.box, known)
    if not (prompts.frames or tracker):
        raise InputError("no prompt lies between --start and --end")

    from dmp_jax.jobs.pipeline import track_video

    tracker = tracker or tracker_flags.make_tracker(values)
    with staging.staged(out, writer.NAMES, values.overwrite) as folder:
        tracker_flags.announce(values)
        count = track_video(tracker, video, prompts, folder, start, values.end, values.cutouts)
        if values.save_state:
            tracker.save(folder / writer.STATE)
    print(f"Tracked {count} frames into {out}")


COMMAND = Command(
    "Follow objects or points through a video file or a folder of frames.",
    "track VIDEO (--mask FILE | --box X0,Y0,X1,Y1 | --points FILE.csv) --out DIR [--preset NAME]",
    _define,
    _run,
    ("VIDEO",),
)
