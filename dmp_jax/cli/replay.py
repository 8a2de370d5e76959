"""`dmp track --project`."""

import contextlib
from pathlib import Path

from absl import flags

from dmp_jax.cli import tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.config import Config
from dmp_jax.common.errors import InputError

_OF_OTHER_PROMPTS = (
    "mask",
    "box",
    "click",
    "points",
    "names",
    "frame",
    "resume",
    "save_state",
    "fps",
    "encoder",
)


def run(values: flags.FlagValues, source: str | None) -> None:
    """Tracks a project's keyframes anew into `--out`, and leaves the project as it is."""
    import tqdm

    from dmp_jax.jobs.folder import WHOLE, ResultFolder
    from dmp_jax.project.project import Project

    for name in (x for x in _OF_OTHER_PROMPTS if values[x].present):
        raise InputError(f"--project has its own prompts and video, so it takes no --{name}")
    with contextlib.closing(Project(values.project, source, read_only=True)) as project:
        stored, out = project.document, Path(values.out)
        files = project.results.files(values.cutouts)
        if not values["preset"].present:
            values["preset"].value = stored.preset
        project.configure(values.preset, **stored.settings | options.read_settings(values, Config))
        start = values.start if values["start"].present else stored.start
        project.set_range(start, min(values.end or stored.end, project.length))

        span = project.document.span
        span = WHOLE if len(span) == project.length else span
        folder = ResultFolder(
            out, project.video, span, files, values.overwrite, [project.video.path]
        )
        tracker = project.tracker()
        record = tracker_flags.record(values, tracker)
        record |= {"prompts": {"project": str(project.folder.resolve())}}
        with folder.staged(record) as stage:
            tracker_flags.announce(values)
            with tqdm.tqdm(total=project.results.pending(), unit="frame") as bar:
                for _ in project.track(tracker):
                    bar.update()
                bar.total = bar.n  # Corrections may end early.
            count, doubts = project.results.write(stage, values.cutouts)
    print(f"Tracked {count} frames into {out}", *doubts.lines(), sep="\n")
