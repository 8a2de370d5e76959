"""`dmp export`."""

import contextlib
from pathlib import Path

from absl import flags

from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError
from dmp_jax.export.formats import FORMATS, Options


def _define(values: flags.FlagValues) -> None:
    meaning = " ".join(
        f"{x.name}: {x.title} ({', '.join(suffix or 'folder' for suffix in x.suffixes)})."
        for x in FORMATS.values()
    )
    flags.DEFINE_enum("to", None, list(FORMATS), meaning, flag_values=values)
    meaning = "The file to write, whose suffix picks the codec. Without a suffix, a folder."
    flags.DEFINE_string("out", None, meaning, flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace an earlier export there.", flag_values=values)
    meaning = "The video that was tracked, if it has moved or the results do not name it."
    flags.DEFINE_string("video", None, meaning, flag_values=values)
    meaning = "Frames per second of a folder of images or a TIFF stack, if not as when tracked."
    options.define_rate(values, None, meaning)
    options.define_settings(values, Options(), heading="Flags that some formats take:")


def _run(values: flags.FlagValues, results: str) -> None:
    import tqdm

    from dmp_jax.jobs.exporting import export, open_results
    from dmp_jax.project import document
    from dmp_jax.project.project import Project

    require(values, "to", "out")
    rate = values.fps and options.read_rate(values)
    chosen = Options(**options.read_settings(values, Options))
    with contextlib.ExitStack() as stack:
        if document.exists(Path(results)):
            if rate:
                raise InputError("a project has its own frame rate, so it takes no --fps")
            project = stack.enter_context(contextlib.closing(Project(results, values.video)))
            tracks = project.results.tracks()
        else:
            tracks = open_results(Path(results), values.video, rate)
        total = tracks.length or tracks.video.count
        bar = stack.enter_context(tqdm.tqdm(total=total, unit="frame", delay=2))
        lines = export(tracks, values.to, Path(values.out), chosen, bar.update, values.overwrite)
    print(*lines, sep="\n")


COMMAND = Command(
    "Turn tracked results into a cut-out, a blurred video, a dataset, a table or a plot.",
    "export RESULTS --to FORMAT --out PATH",
    _define,
    _run,
    ("RESULTS",),
    examples=(
        "export tracked --to alpha --out dog.mov",
        "export tracked --to blur --objects face --out hidden.mp4",
        "export tracked --to yolo --every 5 --out dataset",
    ),
)
