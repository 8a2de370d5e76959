"""`dmp batch`."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from absl import flags

from dmp_jax.cli import track, tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.tables import as_text, read_table, write_table

if TYPE_CHECKING:
    from dmp_jax.common.manifest import Run
    from dmp_jax.tracking.tracker import Tracker

_PATHS = ("video", "mask", "points")
_LISTS = ("box", "click")
_COLUMNS = (*_PATHS, *_LISTS, "names", "frame", "start", "end", "fps", "out")


class _Outcome(NamedTuple):
    """A row of the report."""

    line: int
    out: str
    status: str
    notes: str


def _define(values: flags.FlagValues) -> None:
    meaning = "The folder that gets a folder of results for each row, and the report."
    flags.DEFINE_string("out", None, meaning, flag_values=values)
    meaning = "Track a row again if its video, its prompts or the settings have changed."
    flags.DEFINE_bool("overwrite", False, meaning, flag_values=values)
    options.define_shard(values)
    tracker_flags.define(values)


def _read_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row's cells that are not blank, with its paths taken from the table's own folder."""
    (_, header), *table = read_table(path)
    header = [name.lower() for name in header]
    for name in (x for x in header if x and (x not in _COLUMNS or header.count(x) > 1)):
        raise InputError(
            f"{path} has a column {name!r}, but takes one each of {', '.join(_COLUMNS)}"
        )
    if "video" not in header or not table:
        raise InputError(f"{path} needs a header with a column video, and a row for each video")
    rows, lines = [], dict[str, int]()
    for line, row in table:
        cells = {name: cell for name, cell in zip(header, row, strict=True) if name and cell}
        cells |= {x: str(path.parent / Path(cells[x]).expanduser()) for x in _PATHS if x in cells}
        video = Path(cells.get("video", f"line {line}"))
        name = cells.setdefault("out", video.name if video.is_dir() else video.stem)
        if (other := lines.setdefault(name.casefold(), line)) != line:
            raise InputError(
                f"lines {other} and {line} of {path} would share the folder {name}: "
                "name them in a column out"
            )
        rows.append((line, cells))
    return rows


def _flags_of(cells: dict[str, str], out: Path) -> flags.FlagValues:
    """The flags of `dmp track` that a row stands for."""
    if "video" not in cells:
        raise InputError("it names no video")
    if re.search(r"[/\\:]|^\.", cells["out"]):
        raise InputError(f"out must be a plain name, not {cells['out']}")
    words = [f"--out={out / cells['out']}"]
    for name in cells.keys() - {"video", "out"}:
        parts = [cells[name]]
        if name in _LISTS:  # Spaces part the objects, except beside a comma or a sign.
            parts = re.sub(r"\s*([,+-])\s*", r"\1", cells[name]).replace(";", " ").split()
        words += [f"--{name}={part}" for part in parts]
    track.COMMAND.define(values := flags.FlagValues())
    values(["dmp", *words])
    return values


def _track_row(
    cells: dict[str, str],
    values: flags.FlagValues,
    record: "Run",
    tracker: "Tracker",
    progress: Callable[[], object],
) -> tuple[str, list[str]]:
    """A row's status, and the frames to check."""
    from dmp_jax.common import manifest
    from dmp_jax.export import writer
    from dmp_jax.jobs.spread import origin_of

    job = track.read_job(_flags_of(cells, Path(values.out)), cells["video"])
    tracker_used = {name: value for name, value in record.items() if name != "device"}
    key = origin_of(job.digest(), tracker_used)
    if (runs := manifest.read(job.out).runs) and runs[-1].get("batch") == key:
        return "done earlier", runs[-1]["doubts"]
    finished = any((job.out / name).exists() for name in writer.NAMES)
    if finished and not values.overwrite:
        raise InputError(f"{job.out} holds results of other inputs or settings: pass --overwrite")
    job.prepare(tracker)
    _, doubts = job.track(job.folder(overwrite=True), tracker, record | {"batch": key}, progress)
    return "done", doubts


def _run(values: flags.FlagValues, source: str) -> int:
    import tqdm

    from dmp_jax.common import atomic
    from dmp_jax.jobs.pool import on_every_device

    require(values, "out")
    shard, out = options.read_shard(values), Path(values.out)
    rows = _read_rows(Path(source))[shard]
    report = out / f"dmp-batch{f'-{shard.start + 1}-of-{shard.step}' * (shard.step > 1)}.csv"
    if report.resolve() == Path(source).resolve():
        raise InputError(f"the report would replace {source}: rename that")
    tracker = tracker_flags.make_tracker(values)
    record = tracker_flags.record(values, tracker)
    out.mkdir(parents=True, exist_ok=True)
    tracker_flags.announce(values)

    def work(row: tuple[int, dict[str, str]], ours: "Tracker", check: Callable) -> _Outcome:
        line, cells = row
        try:
            status, notes = _track_row(cells, values, record, ours, check)
        except Exception as error:  # Whatever one video causes, the others go on.
            status, notes = "failed", [first_line(error)]
            tqdm.tqdm.write(f"dmp: line {line} ({cells['out']}): {notes[0]}", sys.stderr)
        return _Outcome(line, as_text(cells["out"]), status, as_text(" ".join(notes)))

    with on_every_device(tracker, rows, work) as coming:
        outcomes = sorted(tqdm.tqdm(coming, total=len(rows), unit="video"))
    with atomic.replacing(report) as path:
        write_table(path, [_Outcome._fields, *outcomes])
    failed = [x for x in outcomes if x.status == "failed"]
    doubtful = sum(bool(x.notes) for x in outcomes) - len(failed)
    print(f"Tracked {len(rows) - len(failed)} of {len(rows)} videos into {out}")
    print(f"{len(failed)} failed, and {doubtful} have frames to check: see {report}")
    return int(bool(failed))


COMMAND = Command(
    "Track many videos, one for each row of a CSV file. The same command resumes.",
    "batch JOBS.csv --out DIR [--shard I/N] [--preset NAME]",
    _define,
    _run,
    ("JOBS.csv",),
    examples=("batch jobs.csv --out tracked", "batch jobs.csv --out tracked --shard 2/8"),
)
