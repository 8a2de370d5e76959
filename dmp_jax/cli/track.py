"""`dmp track`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from dmp_jax.cli import replay, tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError

if TYPE_CHECKING:
    from dmp_jax.jobs.job import Job
    from dmp_jax.tracking.tracker import Tracker


def _define(values: flags.FlagValues) -> None:
    meaning = (
        "An image in which each object is painted in a colour of its own. Or a folder of such "
        "images, each with its frame's number in its name: later ones correct or add objects. "
        "Or LabelMe or COCO .json files, whose labels become the names."
    )
    flags.DEFINE_string("mask", None, meaning, flag_values=values)
    meaning = "x0,y0,x1,y1: the top left and bottom right pixel of an object. Repeat it for more."
    flags.DEFINE_multi_string("box", [], meaning, flag_values=values)
    meaning = (
        "x,y: a pixel of an object. Append +x,y for a part that it should also have, and -x,y for "
        "one that it should not. Repeat the flag for more objects."
    )
    flags.DEFINE_multi_string("click", [], meaning, flag_values=values)
    meaning = (
        "A CSV file of points to follow, with the columns x and y, and optionally frame and id. "
        "Or a table from DeepLabCut."
    )
    flags.DEFINE_string("points", None, meaning, flag_values=values)
    meaning = "A name for each object, in the order of their ids. Or some, as 2=dog,5=ball."
    flags.DEFINE_list("names", [], meaning, flag_values=values)
    meaning = "The frame that you marked, if not the first. Tracking goes both ways from there."
    flags.DEFINE_integer("frame", None, meaning, 0, flag_values=values)
    options.define_output(values)
    meaning = "The first frame to track, from 0. With --overwrite, earlier results before it stay."
    flags.DEFINE_integer("start", 0, meaning, 0, flag_values=values)
    meaning = "Stop before this frame. With --overwrite, earlier results from it onwards stay."
    flags.DEFINE_integer("end", None, meaning, 1, flag_values=values)
    meaning = "Also write each frame with a transparent background around the objects."
    flags.DEFINE_bool("cutouts", False, meaning, flag_values=values)
    meaning = "Also write state.safetensors, from which --resume goes on."
    flags.DEFINE_bool("save_state", False, meaning, flag_values=values)
    meaning = "Go on after the last frame of an earlier run, from its state.safetensors."
    flags.DEFINE_string("resume", None, meaning, flag_values=values)
    meaning = "Frames per second of the overlay, if VIDEO is a folder of images or a TIFF stack."
    options.define_rate(values, 24, meaning)
    meaning = "Track what was marked in `dmp studio`. VIDEO is then needed only if it has moved."
    flags.DEFINE_string("project", None, meaning, flag_values=values)
    tracker_flags.define(values)


def _restored(values: flags.FlagValues, source: str) -> "Tracker":
    """The tracker of `--resume`, if it stopped in this video."""
    from dmp_jax.media.video import open_video

    video = open_video(source)
    tracker = tracker_flags.make_tracker(values)
    tracker.restore(values.resume)
    last = tracker.frame - 1
    if not tracker.ended_on(next(video.frames(last)).rgb):
        raise InputError(f"{values.resume} is from another video: frame {last} differs")
    return tracker


def _span(values: flags.FlagValues, tracker: "Tracker | None") -> range:
    start = tracker.frame if tracker else values.start
    if values.end is not None and values.end <= start:
        raise InputError(f"--end ({values.end}) must be greater than the first frame ({start})")
    if values.start > start:
        raise InputError(f"{values.resume} goes on at frame {start}, not at --start")
    return range(start, values.end or sys.maxsize)


def read_job(values: flags.FlagValues, source: str, tracker: "Tracker | None" = None) -> "Job":
    """Reads and checks all that the flags name. `tracker` is one that is resumed."""
    from dmp_jax.export import writer
    from dmp_jax.jobs.folder import WHOLE, runs_on
    from dmp_jax.jobs.job import Job
    from dmp_jax.media import movie
    from dmp_jax.media.video import open_video
    from dmp_jax.prompts.legend import Legend
    from dmp_jax.prompts.timeline import read_prompts

    marked = values.mask or values.box or values.click or values.resume
    if not marked and (values.cutouts or not values.points):
        other = " for --cutouts" if values.points else ", or --points"
        raise InputError(f"--click, --mask or --box is required{other}")
    out = Path(values.out)
    video = open_video(source, options.read_rate(values))
    movie.check_size(next(video.frames()).rgb.shape)
    span = _span(values, tracker)

    # A run that goes on from another, or redoes a part of it, keeps its colours and its names.
    before = Path(values.resume).parent if values.resume else out
    earlier = [] if span == WHOLE else runs_on(video, before)
    legend = Legend(earlier[-1] if earlier else None)
    frame = values.start if values.frame is None else values.frame
    known = tracker.ids if tracker else ()
    prompts = read_prompts(
        video,
        span,
        frame,
        values.mask,
        values.points,
        values.box,
        legend,
        known,
        values.click,
        values.names,
    )
    if not (prompts.frames or tracker):
        raise InputError("no prompt lies between --start and --end")

    objects = bool(prompts.has_objects or known)
    points = bool(prompts.points or (tracker and tracker.point_ids))
    wanted = writer.names_for(objects, points, values.cutouts) + [writer.STATE] * values.save_state
    files = {x: Path(path) for x in ("mask", "points", "resume") if (path := values[x].value)}
    given: dict[str, object] = {name: str(path.resolve()) for name, path in files.items()}
    given |= {"boxes": values.box, "clicks": values.click, "frame": frame}
    noted = {**legend.noted(), "prompts": given | {"read": prompts.describe()}}
    return Job(video, span, prompts, out, wanted, [video.path, *files.values()], noted)


def _run(values: flags.FlagValues, source: str | None = None) -> None:
    require(values, "out")
    if values.project:
        return replay.run(values, source)
    if not source:
        raise InputError(f"VIDEO is missing; usage: dmp {COMMAND.usage}")
    tracker = _restored(values, source) if values.resume else None
    job = read_job(values, source, tracker)
    folder = job.folder(values.overwrite)
    tracker = tracker or tracker_flags.make_tracker(values)
    job.prepare(tracker)
    for line in job.noted["prompts"]["read"]:
        print(line, file=sys.stderr)
    tracker_flags.announce(values)
    count, doubts = job.track(folder, tracker, tracker_flags.record(values, tracker))
    print(f"Tracked {count} frames into {job.out}", *doubts, sep="\n")


COMMAND = Command(
    "Follow objects or points through a video file, a TIFF stack or a folder of frames.",
    "track VIDEO (--click X,Y | --box X0,Y0,X1,Y1 | --mask FILE | --points FILE.csv) --out DIR",
    _define,
    _run,
    optional=("VIDEO",),
    examples=(
        "track clip.mp4 --click 120,180 --out tracked",
        "track clip.mp4 --mask first.png --out tracked",
        "track clip.mp4 --box 40,60,200,310 --frame 25 --out boxed",
        "track clip.mp4 --mask fix.png --start 120 --end 150 --out tracked --overwrite",
        "track --project clip.dmp --out tracked",
    ),
)
